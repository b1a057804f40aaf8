package upstream

import "sync/atomic"

// MirrorLoad is what the copies of requests on their way to an upstream hold, over all loops.
type MirrorLoad struct {
	Copies atomic.Int64
	// Bytes counts all that may be in this machine, and Waiting the part that is not sent yet.
	Bytes, Waiting atomic.Int64
}

// A CopyOutcome is how the copy of a request for a mirror ended.
type CopyOutcome uint8

// All but CopyAnswered count as dropped.
const (
	CopyAnswered   CopyOutcome = iota
	CopyOverloaded             // the mirror's copies were at a limit, or memory was short
	CopyTooSlow                // the mirror fell too far behind the body
	CopyFailed                 // the mirror gave no response
	CopyIncomplete             // the client's request ended before its body did
	copyOutcomes
)

// String is the outcome's label in metrics.
func (o CopyOutcome) String() string {
	return [copyOutcomes]string{"answered", "overloaded", "too_slow", "failed", "incomplete"}[o]
}

// CopyCounts counts copies by their CopyOutcome.
type CopyCounts [copyOutcomes]uint64

// Add adds another loop's counts.
func (c *CopyCounts) Add(other *CopyCounts) {
	for i, n := range other {
		c[i] += n
	}
}
