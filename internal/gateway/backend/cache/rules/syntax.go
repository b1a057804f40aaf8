// Package rules decides what a shared cache may store and reuse, by RFC 9111 and RFC 5861. It holds no state
// and reads no clock, and what a hit calls allocates nothing.
package rules

import (
	"bytes"
	"math"
	"net/http"
	"time"
	"unsafe"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// maxSeconds stands for any larger number (RFC 9111 §1.2.2), and keeps sums of durations from overflowing.
const (
	maxSeconds = math.MaxInt32 + 1
	forever    = maxSeconds * time.Second
)

// A seconds is the argument of a directive that may be absent.
type seconds struct {
	value time.Duration
	given bool
}

// lower takes the least of a repeated directive, and a malformed one as zero (RFC 9111 §4.2.1).
func (s *seconds) lower(argument []byte) {
	value := parseSeconds(argument)
	if !s.given || value < s.value {
		*s = seconds{value: value, given: true}
	}
}

// parseSeconds takes what is no number for zero.
func parseSeconds(digits []byte) time.Duration {
	var n int64
	for _, c := range digits {
		if c < '0' || c > '9' {
			return 0
		}
		n = min(n*10+int64(c-'0'), maxSeconds)
	}
	return time.Duration(n) * time.Second
}

// cutDirective takes the quotes off the argument, since both forms must be accepted (RFC 9111 §5.2).
func cutDirective(directive []byte) (name, argument []byte) {
	name, argument, _ = bytes.Cut(directive, []byte{'='})
	if n := len(argument); n >= 2 && argument[0] == '"' && argument[n-1] == '"' {
		argument = argument[1 : n-1]
	}
	return message.TrimSpace(name), argument
}

// dateIn reads a field that may be nil.
func dateIn(f *message.Field) (time.Time, bool) {
	if f == nil {
		return time.Time{}, false
	}
	date, err := http.ParseTime(text(f.Value))
	return date.UTC(), err == nil
}

func isOneOf(name []byte, names ...string) bool {
	for _, candidate := range names {
		if message.EqualFold(name, candidate) {
			return true
		}
	}
	return false
}

// text views b as a string, for a call that does not keep it.
func text(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
