package route

import (
	"bytes"
	"strings"
)

// Only returns a table of one rule, at index 0, for StripPrefix, AppendReplaced and Param. Whoever keeps it does
// not keep the other rules in memory.
func (t *Table) Only(index int) *Table {
	only := &Table{rules: []rule{t.rules[index]}}
	only.rules[0].hosts = nil // they may point into t
	return only
}

// AppendReplaced appends a target with another prefix in place of a rule's, and overwrites the original.
// The path ends in a slash if it did before, or if the new prefix has one and is the whole of it.
func (t *Table) AppendReplaced(dst []byte, index int, target []byte, prefix string) []byte {
	hadSlash := target[pathLen(target)-1] == '/'
	rest := t.StripPrefix(index, target)
	if pathLen(rest) == 1 && !hadSlash {
		return append(append(dst, prefix...), rest[1:]...)
	}
	return append(append(dst, strings.TrimRight(prefix, "/")...), rest...)
}

// IsAmbiguous reports whether a target's path may start with one prefix to whoever judges it, and with
// another to its server. That is so if it HasDotDot, or if a URL parser would take its start for a host.
func (s *Scratch) IsAmbiguous(target []byte) bool {
	return bytes.HasPrefix(target, []byte("//")) || bytes.HasPrefix(target, []byte(`/\`)) || s.HasDotDot(target)
}

// HasDotDot reports whether some server could read a target as having a ".." segment, and so as lying
// outside any prefix that is put before it.
func (s *Scratch) HasDotDot(target []byte) bool {
	path := target[:pathLen(target)]
	if !ambiguous(path) {
		return false
	}
	r := &s.variants
	r.start(path)
	for i := 0; i < r.count(); i++ {
		if variant := r.at(i); bytes.Contains(variant, []byte("/../")) || bytes.HasSuffix(variant, []byte("/..")) || !r.derive(i) {
			return true
		}
	}
	return false
}
