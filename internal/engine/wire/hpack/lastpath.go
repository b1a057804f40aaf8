package hpack

import (
	"bytes"
	"slices"
)

// maxLastPath bounds what a connection keeps for its lastPath.
const maxLastPath = 256

// A lastPath is the latest Huffman-coded :path of a connection. Clients built on nghttp2 never index that
// field, so each call of a gRPC method brings it again, and decoding it is 5% of forwarding the call.
type lastPath struct {
	text  []byte // the string as it came, with its length, and then what it decodes to
	coded int    // the size of the first part
}

// read is List.readString for the value of a :path.
func (m *lastPath) read(list *List, p []byte) (text, rest []byte, err error) {
	if m.coded > 0 && bytes.HasPrefix(p, m.text[:m.coded]) {
		start := len(list.text)
		list.text = append(list.text, m.text[m.coded:]...) // a copy, since the same block may hold another :path
		return slices.Clip(list.text[start:]), p[m.coded:], nil
	}
	text, rest, err = list.readString(p)
	coded := len(p) - len(rest)
	if err == nil && p[0] >= 0x80 && coded+len(text) <= maxLastPath {
		m.text = append(append(m.text[:0], p[:coded]...), text...)
		m.coded = coded
	}
	return text, rest, err
}
