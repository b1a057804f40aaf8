package route

import (
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// unnamed is a host, a method and a segment that no rule asks for.
const unnamed = "unnamed.invalid"

// sampleHost is a host that meets r, and no rule with a more specific one.
func (r *rule) sampleHost() []byte {
	if r.wildcard || r.host == "" {
		return []byte(unnamed + r.host)
	}
	return []byte(r.host)
}

// Takes reports whether a rule wins some request for path, on one of the given listeners.
func (t *Table) Takes(index int, path string, listeners []string) bool {
	r := &t.rules[index]
	h := message.Head{Authority: r.sampleHost()}
	for _, want := range r.headers {
		h.Fields = append(h.Fields, message.NewField(want.name, want.value))
		if want.name == upgradeName {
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

// Yields reports whether a rule loses every request for path to one with a longer path and no other
// condition. Then so do all rules with the same host and path.
func (t *Table) Yields(index int, path string) bool {
	r := &t.rules[index]
	q := query{table: t, Scratch: &Scratch{observed: true}}
	q.virtualHosts = []*virtualHost{t.hosts.at(r)}
	winner := q.lookUp([]byte(path))
	if winner < 0 || r.exact {
		return false
	}
	return t.rules[winner].exact || len(t.rules[winner].path) > len(r.path)
}
