// Package conformance runs other projects' test suites against the fullbore binary: h2spec, and
// grpc-go's interop cases. It is a module of its own, so that their dependencies stay out of the main one.
//
//	go test -C conformance -count=1 ./...
package conformance
