package route

import (
	"slices"

	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// Takes reports whether a rule wins some request for path, on one of the given listeners.
func (t *Table) Takes(index int, path string, listeners []string) bool {
	const unnamed = "unnamed.invalid" // a host and a method that no other rule asks for
	r := &t.rules[index]
	h := message.Head{Authority: []byte(r.host)}
	if r.wildcard || r.host == "" {
		h.Authority = []byte(unnamed + r.host)
	}
	for _, want := range r.headers {
		if h.Fields = append(h.Fields, message.NewField(want.name, want.value)); want.name == upgradeName {
			h.Upgrade = []byte(want.value)
		}
	}
	if r.GRPCService != "" {
		h.Fields = append(h.Fields, message.NewField("content-type", "application/grpc"))
	}
	var s Scratch
	for _, listener := range listeners {
		for _, method := range append(slices.Clone(r.Methods), unnamed) {
			h.Method, h.Target = []byte(method), []byte(path)
			if winner, _ := t.Match(listener, &h, &s); winner == index {
				return true
			}
		}
	}
	return false
}
