//go:build !unix

package upstream

import "math"

// descriptorLimit is how many files the process may have open.
func descriptorLimit() int { return math.MaxInt32 }
