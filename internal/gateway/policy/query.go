package policy

import (
	"bytes"
	"encoding/hex"
)

// parameter returns the first value of a query parameter, decoded into text, and how often it occurs.
func (p *RequestContext) parameter(name string) (value []byte, count int) {
	_, query, _ := bytes.Cut(p.head.Target, []byte{'?'})
	for pair := range bytes.SplitSeq(query, []byte{'&'}) {
		left, right, _ := bytes.Cut(pair, []byte{'='})
		start := len(p.text)
		matches := string(p.unescape(left, ' ')) == name
		p.text = p.text[:start]
		if !matches {
			continue
		}
		count++
		if count == 1 {
			value = p.unescape(right, ' ')
		}
	}
	return value, count
}

// unescape decodes into text, so that all spellings of a value are one. A stray % stands for itself.
func (p *RequestContext) unescape(escaped []byte, plus byte) []byte {
	start := len(p.text)
	for i := 0; i < len(escaped); i++ {
		c := [1]byte{escaped[i]}
		if c[0] == '+' {
			c[0] = plus
		} else if c[0] == '%' && i+2 < len(escaped) {
			n, _ := hex.Decode(c[:], escaped[i+1:i+3])
			i += 2 * n
		}
		p.text = append(p.text, c[0])
	}
	return p.keep(start)
}
