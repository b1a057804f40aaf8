// Package pattern holds regular expressions that cost nothing when the program starts.
package pattern

import (
	"regexp"
	"sync"
)

// Lazy is regexp.MustCompile, put off until the first use.
func Lazy(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
