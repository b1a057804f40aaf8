// Package prefetch asks the processor for memory that is about to be used.
//
// With hundreds of requests in flight, each one's state has left the cache by the time its response comes.
// Touching it field by field then waits for one line after another, which was an eighth of the time of a
// proxied gRPC call. Asked for together, the lines arrive together. `go run ./bench grpc` shows the gain.
package prefetch

import "unsafe"

// Value asks for all of *p.
func Value[T any](p *T) { lines(unsafe.Pointer(p), unsafe.Sizeof(*p)) }

// Slice asks for the elements that s has room for.
func Slice[T any](s []T) {
	if cap(s) > 0 {
		lines(unsafe.Pointer(unsafe.SliceData(s)), uintptr(cap(s))*unsafe.Sizeof(s[0]))
	}
}
