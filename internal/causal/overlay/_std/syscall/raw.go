package syscall

import _ "unsafe" // for go:linkname

//go:linkname causalRawCall
func causalRawCall(number, a, b, c, d, e, f uintptr) (r1, r2, errno uintptr, made bool)
