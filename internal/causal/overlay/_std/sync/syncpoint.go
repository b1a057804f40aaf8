package sync

import _ "unsafe" // for go:linkname

//go:linkname causalSyncPoint
func causalSyncPoint()
