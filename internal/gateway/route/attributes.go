package route

import (
	"math"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// An attribute is the number of something that a rule requires besides a host and path: one listener,
// one method, one header line, one query parameter, one cookie, or gRPC's content type. Zero is no attribute.
type attribute int32

const isGRPC attribute = 1

// upgradeName is the one hop-by-hop field that rules may ask for. Decoders keep it in Head.Upgrade.
const upgradeName = "upgrade"

// An attributeIndex numbers all the attributes that a table's rules require.
type attributeIndex struct {
	listeners, methods index[attribute]
	headers            index[index[attribute]] // by lower-case name, then value
	query, cookies     pairIndex
	count              attribute
}

func (v *attributeIndex) number(x *index[attribute], key string) attribute {
	f := x.at(key)
	if *f == 0 {
		v.count++
		*f = isGRPC + v.count
	}
	return *f
}

// nothingRequired is the one empty set. Sharing it saves most rules an allocation at each reload.
var nothingRequired = [][]attribute{nil}

// required lists the sets of attributes that satisfy a rule, each sorted: one for each of its methods.
func (v *attributeIndex) required(r *rule) [][]attribute {
	var shared []attribute
	if r.GRPCService != "" {
		shared = append(shared, isGRPC)
	}
	if r.Listener != "" {
		shared = append(shared, v.number(&v.listeners, r.Listener))
	}
	for _, h := range r.headers {
		shared = append(shared, v.number(v.headers.at(h.name), h.value))
	}
	for _, p := range r.query {
		shared = append(shared, v.numberPair(&v.query, p))
	}
	for _, p := range r.cookies {
		shared = append(shared, v.numberPair(&v.cookies, p))
	}
	if len(shared) == 0 && len(r.Methods) == 0 {
		return nothingRequired
	}
	var sets [][]attribute
	if len(r.Methods) == 0 {
		sets = append(sets, shared)
	}
	for _, method := range r.Methods {
		sets = append(sets, append(slices.Clone(shared), v.number(&v.methods, method)))
	}
	for _, set := range sets {
		slices.Sort(set)
	}
	return sets
}

// observe sets s.attributes to those that hold for a request, sorted.
func (v *attributeIndex) observe(listener string, h *message.Head, s *Scratch) {
	s.attributes = s.attributes[:0]
	if h.IsGRPC() {
		s.attributes = append(s.attributes, isGRPC)
	}
	s.note(v.listeners.entries[listener])
	s.note(v.methods.find(h.Method))
	if v.headers.entries != nil {
		v.observeHeaders(h, s)
	}
	if v.query.exact.entries != nil {
		v.query.observeQuery(h, s)
	}
	if v.cookies.exact.entries != nil {
		v.cookies.observeCookies(h, s)
	}
	slices.Sort(s.attributes)
	s.attributes = slices.Compact(s.attributes)
	s.flip()
}

func (v *attributeIndex) hasPairs() bool {
	return v.query.exact.entries != nil || v.cookies.exact.entries != nil
}

func (v *attributeIndex) observeHeaders(h *message.Head, s *Scratch) {
	for i := range h.Fields {
		if field := &h.Fields[i]; v.headers.mayHold(len(field.Name)) {
			s.text = message.AppendLower(s.text[:0], field.Name)
			if values := v.headers.find(s.text); values != nil {
				s.note(values.find(field.Value))
			}
		}
	}
	if len(h.Upgrade) == 0 {
		return
	}
	if values := v.headers.entries[upgradeName]; values != nil {
		for protocol := range message.Members(h.Upgrade) {
			s.text = message.AppendLower(s.text[:0], protocol)
			s.note(values.find(s.text))
		}
	}
}

func (s *Scratch) note(f *attribute) {
	if f != nil {
		s.attributes = append(s.attributes, *f)
	}
}

// A rank orders the rules that share a host and path: by method, most headers, most query parameters,
// most cookies, then file order. The higher one wins, and zero is no rule.
type rank uint64

func rankOf(r *rule, index int) rank {
	const bits = 10
	order := rank(min(len(r.Methods), 1))
	for _, pairs := range [...]int{len(r.headers), len(r.query), len(r.cookies)} {
		order = order<<bits | rank(min(pairs, 1<<bits-1))
	}
	return order<<32 | rank(math.MaxInt32-index)
}

func (r rank) index() int { return math.MaxInt32 - int(r&math.MaxInt32) }

// A node is a trie of the rules that share a host and path, keyed by the sorted attributes they need.
// A search visits only the nodes whose attributes all hold, however many rules there are.
type node struct {
	best rank // of the rules that need no further attribute
	next map[attribute]*node
}

func (n *node) insert(needs []attribute, r rank) {
	for _, f := range needs {
		if n.next == nil {
			n.next = map[attribute]*node{}
		}
		if n.next[f] == nil {
			n.next[f] = new(node)
		}
		n = n.next[f]
	}
	n.best = max(n.best, r)
}

func (n *node) search(attributes []attribute) rank {
	best := n.best
	if n.next == nil {
		return best
	}
	for i, f := range attributes {
		if child := n.next[f]; child != nil {
			best = max(best, child.search(attributes[i+1:]))
		}
	}
	return best
}
