package h1

import (
	"bytes"
	"fmt"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// maxShownName is the longest name that an error repeats.
const maxShownName = 64

// badField is errField for the line at p[at], with words that lead to it and hold no part of a value.
func badField(p []byte, at int) *Error {
	err := *errField
	previous := p[bytes.LastIndexByte(p[:max(at-1, 0)], '\n')+1 : at]
	if name := apparentName(p[at:]); name != nil {
		err.place = fmt.Sprintf("header %q", name)
	} else if name := apparentName(previous); name != nil {
		err.place = fmt.Sprintf("the line after header %q", name)
	}
	return &err
}

// apparentName returns what is surely meant as the name of the header in a line, or nil. A line that is indented,
// or has lost its colon, may begin with a value. So a name with a stray byte must be followed by a space too.
func apparentName(line []byte) []byte {
	line, _, _ = bytes.Cut(line, []byte{'\n'})
	name, value, found := bytes.Cut(line, []byte{':'})
	if !found || len(name) == 0 || len(name) > maxShownName || message.TokenLen(name) == 0 {
		return nil
	}
	if message.IsToken(name) {
		return name
	}
	rest := bytes.Runes(name[message.TokenLen(name):])[1:]
	hasOneStray := len(rest) == 0 || message.IsToken([]byte(string(rest)))
	if hasOneStray && bytes.HasPrefix(value, []byte{' '}) {
		return name
	}
	return nil
}
