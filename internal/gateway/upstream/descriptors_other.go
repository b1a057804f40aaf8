//go:build !unix

package upstream

import "math"

// DescriptorLimit is how many files the process may have open.
func DescriptorLimit() int { return math.MaxInt32 }
