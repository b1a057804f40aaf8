package route

import (
	"net/url"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// unnamed is a host, a method and a segment that no rule asks for.
const unnamed = "unnamed.invalid"

// sample is a name that meets h, and no more specific pattern.
func (h host) sample() []byte {
	if h.wildcard || h.name == "" {
		return []byte(unnamed + h.name)
	}
	return []byte(h.name)
}

// Takes reports whether a rule wins some request for path, on one of the given listeners.
func (t *Table) Takes(index int, path string, listeners []string) bool {
	return t.TakesFunc(index, path, listeners, func(string, message.Head) bool { return true })
}

// TakesFunc is Takes for only the requests that counts accepts.
func (t *Table) TakesFunc(index int, path string, listeners []string, counts func(listener string, h message.Head) bool) bool {
	r := &t.rules[index]
	var h message.Head
	for _, want := range r.headers {
		h.Fields = append(h.Fields, message.NewField(want.name, want.value))
		if want.name == upgradeName {
			h.Upgrade = []byte(want.value)
		}
	}
	for _, want := range r.cookies {
		h.Fields = append(h.Fields, message.NewField("cookie", want.name+"="+want.value))
	}
	query := url.Values{}
	for _, want := range r.query {
		query.Set(want.name, want.value)
	}
	if r.GRPCService != "" {
		h.Fields = append(h.Fields, message.NewField("content-type", "application/grpc"))
	}
	var s Scratch
	for _, host := range r.hosts {
		h.Authority = host.sample()
		for _, listener := range listeners {
			for _, method := range append(slices.Clone(r.Methods), unnamed) {
				h.Method, h.Target = []byte(method), []byte(path+"?"+query.Encode())
				if winner, _ := t.Match(listener, &h, &s); winner == index && counts(listener, h) {
					return true
				}
			}
		}
	}
	return false
}

// Yields reports whether a rule loses every request for path to one with a better path and no other
// condition. Then so do all rules with the same hosts and path.
func (t *Table) Yields(index int, path string) bool {
	r := &t.rules[index]
	q := query{table: t, Scratch: &Scratch{observed: true}}
	for _, h := range r.hosts {
		q.virtualHosts = []*virtualHost{t.hosts.at(h)}
		winner := q.lookUp([]byte(path))
		if winner < 0 {
			return false
		}
		w := &t.rules[winner]
		isLongerPrefix := w.kind == prefixPath && r.kind == prefixPath && w.depth() > r.depth()
		if w.kind <= r.kind && !isLongerPrefix {
			return false
		}
	}
	return true
}
