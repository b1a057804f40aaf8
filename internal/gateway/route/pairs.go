package route

import (
	"bytes"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A pairIndex numbers the query parameters, or the cookies, that rules require.
type pairIndex struct {
	exact index[index[attribute]] // by name, then value
	// loose holds the same attributes by all that servers may take for their names and values.
	loose index[index[[]attribute]]
}

func (v *attributeIndex) numberPair(x *pairIndex, p pair) attribute {
	f := v.number(x.exact.at(p.name), p.value)
	var s Scratch
	alike := x.loose.at(string(s.looseName([]byte(p.name)))).at(string(s.looseValue([]byte(p.value))))
	if !slices.Contains(*alike, f) {
		*alike = append(*alike, f)
	}
	return f
}

// cutPair splits the first name=value off a list.
func cutPair(list []byte, separators string) (name, value, rest []byte) {
	if end := bytes.IndexAny(list, separators); end >= 0 {
		list, rest = list[:end], list[end+1:]
	}
	name, value, _ = bytes.Cut(list, []byte{'='})
	return name, value, rest
}

func queryOf(h *message.Head) []byte {
	_, query, _ := bytes.Cut(h.Target, []byte{'?'})
	return query
}

// observeQuery notes each parameter that a rule requires, decoded as a form's are.
func (x *pairIndex) observeQuery(h *message.Head, s *Scratch) {
	for rest := queryOf(h); len(rest) > 0; {
		var name, value []byte
		name, value, rest = cutPair(rest, "&")
		if values := x.exact.find(s.unescapeQuery(name)); values != nil {
			s.note(values.find(s.unescapeQuery(value)))
		}
	}
}

// observeCookies notes each cookie that a rule requires. Its value may stand in quotes (RFC 6265 §4.1.1).
func (x *pairIndex) observeCookies(h *message.Head, s *Scratch) {
	for i := range h.Fields {
		if h.Fields[i].Kind != message.Cookie {
			continue
		}
		for rest := h.Fields[i].Value; len(rest) > 0; {
			var name, value []byte
			name, value, rest = cutPair(rest, ";")
			if values := x.exact.find(message.TrimSpace(name)); values != nil {
				s.note(values.find(unquote(message.TrimSpace(value))))
			}
		}
	}
}

func unquote(value []byte) []byte {
	if len(value) >= 2 && value[0] == '"' && value[len(value)-1] == '"' {
		return value[1 : len(value)-1]
	}
	return value
}
