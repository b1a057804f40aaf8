package sync

import _ "unsafe" // for go:linkname

//go:linkname causalMeet
func causalMeet()
