package route

import (
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A Shadow is a rule that can never match, and one of the rules that take its requests.
type Shadow struct{ Rule, By int }

// Shadows finds the rules that can never match on any of the given listeners.
func (t *Table) Shadows(listeners []string) []Shadow {
	var shadows []Shadow
	for i := range t.rules {
		if by := t.shadowOf(i, listeners); by >= 0 {
			shadows = append(shadows, Shadow{Rule: i, By: by})
		}
	}
	return shadows
}

// shadowOf returns a rule that takes all the requests of rule index, or -1. It tries only the minimal requests
// that meet the rule, since further attributes could only bring in more competing rules. A rule on another host or
// path never takes them all. Every entry that it asks for exists already, so the table does not change.
func (t *Table) shadowOf(index int, listeners []string) (by int) {
	r := &t.rules[index]
	root := t.hosts.at(r).nodeFor(r)
	if r.Listener != "" || len(listeners) == 0 {
		listeners = []string{r.Listener}
	}
	for _, needs := range t.attributeIndex.required(r) {
		for _, listener := range listeners {
			attributes := needs
			if f := t.attributeIndex.listeners.entries[listener]; f != nil && r.Listener == "" {
				attributes = append(slices.Clone(needs), *f)
				slices.Sort(attributes)
			}
			by = root.search(attributes).index()
			if t.redirects != nil {
				by = t.redirectOver(by, r, attributes)
			}
			if by == index {
				return -1
			}
		}
	}
	return by
}

// redirectOver is redirectFor, for a request with these attributes and with r's host and path at their most general.
func (t *Table) redirectOver(first int, r *rule, attributes []attribute) int {
	path := r.path
	if !r.exact {
		path += "/" + unnamed
	}
	q := query{table: t, head: &message.Head{Authority: r.sampleHost()}, Scratch: &Scratch{attributes: attributes, observed: true}}
	return q.redirectFor(first, []byte(path))
}
