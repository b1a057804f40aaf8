// Package wait sleeps and polls for as long as a context lasts.
package wait

import (
	"context"
	"time"
)

const pollEvery = 5 * time.Millisecond

// For sleeps, and reports whether the time passed before ctx ended.
func For(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Until polls, and reports whether a condition came to hold before ctx ended.
func Until(ctx context.Context, holds func() bool) bool {
	for !holds() {
		slept := For(ctx, pollEvery)
		if !slept {
			return false
		}
	}
	return true
}
