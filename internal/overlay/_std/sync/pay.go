package sync

import _ "unsafe" // for go:linkname

//go:linkname causalPay
func causalPay()
