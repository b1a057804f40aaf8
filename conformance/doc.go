// Package conformance runs other projects' test suites against the fullbore binary: h2spec,
// grpc-go's interop cases, connectrpc/conformance and http-cache-tests. It is a module of its own, so
// that their dependencies stay out of the main one.
//
//	go test -C conformance -count=1 ./...
package conformance
