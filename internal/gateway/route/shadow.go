package route

import (
	"slices"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A Shadow is a rule that can never match, and one of the rules that take its requests.
type Shadow struct{ Rule, By int }

// A place is what the rules that compete for all of each other's requests have in common.
type place struct {
	host    host
	path    string
	whole   bool
	regexes string
}

func (r *rule) placeOn(h host) place {
	p := place{host: h, path: r.path, whole: r.whole}
	for _, re := range r.regexes {
		p.regexes += strconv.Quote(re.text)
	}
	return p
}

// Shadows finds the rules that can never match on any of the given listeners.
func (t *Table) Shadows(listeners []string) []Shadow {
	roots := make(map[place]*node, len(t.rules))
	for i := range t.rules {
		r := &t.rules[i]
		for _, h := range r.hosts {
			at := r.placeOn(h)
			if roots[at] == nil {
				roots[at] = new(node)
			}
			for _, needs := range t.attributeIndex.required(r) {
				roots[at].insert(needs, r.rank)
			}
		}
	}
	var shadows []Shadow
	for i := range t.rules {
		r := &t.rules[i]
		by := -1
		for _, h := range r.hosts {
			by = t.shadowOf(r, h, roots[r.placeOn(h)], listeners)
			if by < 0 {
				break
			}
		}
		if by >= 0 {
			shadows = append(shadows, Shadow{Rule: i, By: by})
		}
	}
	return shadows
}

// shadowOf returns a rule that takes all the requests of r on one host, or -1. It tries only the minimal requests
// that meet the rule, since further attributes could only bring in more competing rules. A rule on another host or
// path is not looked for. Every entry that it asks for exists already, so the table does not change.
func (t *Table) shadowOf(r *rule, h host, root *node, listeners []string) (by int) {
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
				by = t.redirectOver(by, r, h, attributes)
			}
			if by == r.rank.index() {
				return -1
			}
		}
	}
	return by
}

// redirectOver is redirectFor, for a request with these attributes and with r's host and path at their most general.
func (t *Table) redirectOver(first int, r *rule, h host, attributes []attribute) int {
	path := strings.ReplaceAll(r.path, anySegment, unnamed)
	if !r.whole {
		path += "/" + unnamed
	}
	q := query{table: t, head: &message.Head{Authority: h.sample()}, Scratch: &Scratch{attributes: attributes, observed: true}}
	return q.redirectFor(first, []byte(path))
}
