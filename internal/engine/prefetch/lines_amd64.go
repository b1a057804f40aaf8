package prefetch

import "unsafe"

//go:noescape
func lines(start unsafe.Pointer, size uintptr)
