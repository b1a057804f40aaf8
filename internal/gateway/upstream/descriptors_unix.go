//go:build unix

package upstream

import (
	"math"
	"syscall"
)

// DescriptorLimit is how many files the process may have open.
func DescriptorLimit() int {
	const traditional = 1024
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return traditional
	}
	return int(min(limit.Cur, math.MaxInt32))
}
