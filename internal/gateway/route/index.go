package route

import "iter"

// An index is a map that turns away most absent keys by their length, without hashing them.
type index[V any] struct {
	entries map[string]*V
	lengths uint64 // bit n%64 is set if some key has length n
	longest int

	// While a table is built: how many keys to make room for, and the values that are allocated but unused.
	expected int
	spare    []V
}

// at returns the entry for key, which it adds if need be.
func (x *index[V]) at(key string) *V {
	if x.entries == nil {
		x.entries = make(map[string]*V, x.expected)
		x.spare = make([]V, x.expected)
	}
	entry := x.entries[key]
	if entry == nil {
		entry = x.newValue()
		x.entries[key] = entry
		x.lengths |= 1 << (len(key) & 63)
		x.longest = max(x.longest, len(key))
	}
	return entry
}

func (x *index[V]) newValue() *V {
	if len(x.spare) == 0 {
		return new(V)
	}
	value := &x.spare[0]
	x.spare = x.spare[1:]
	return value
}

func (x *index[V]) mayHold(length int) bool {
	return x.lengths&(1<<(length&63)) != 0 && length <= x.longest
}

func (x *index[V]) find(key []byte) *V {
	if !x.mayHold(len(key)) {
		return nil
	}
	return x.entries[string(key)]
}

// A virtualHost holds the rules of one host pattern.
type virtualHost struct {
	exact, prefixes index[node]
	patterns        *patterns // nil if no rule has one
	pathless        node      // for targets that are no path, such as "*"
	// The same nodes by their folded paths, if any rule is guarded.
	foldedExact, foldedPrefixes index[[]*node]
}

// prefixesOf yields the entries for whole-segment prefixes of path, the longest first.
func prefixesOf[V any](x *index[V], path []byte) iter.Seq[*V] {
	return func(yield func(*V) bool) {
		for end := min(len(path), x.longest); end >= 0; end-- {
			if end == len(path) || path[end] == '/' {
				if entry := x.find(path[:end]); entry != nil && !yield(entry) {
					return
				}
			}
		}
	}
}

type hostIndex struct {
	exact, wildcards index[virtualHost]
	others           virtualHost
}

func (x *hostIndex) at(h host) *virtualHost {
	switch {
	case h.name == "":
		return &x.others
	case h.wildcard:
		return x.wildcards.at(h.name)
	}
	return x.exact.at(h.name)
}

// collect sets s.virtualHosts to those that serve a host, the most specific first.
func (x *hostIndex) collect(authority []byte, s *Scratch) {
	s.virtualHosts = s.virtualHosts[:0]
	if x.exact.entries != nil || x.wildcards.entries != nil {
		s.text = appendHost(s.text[:0], authority)
		host := s.text
		if found := x.exact.find(host); found != nil {
			s.virtualHosts = append(s.virtualHosts, found)
		}
		for i := max(1, len(host)-x.wildcards.longest); i < len(host); i++ {
			if host[i] != '.' {
				continue
			}
			if found := x.wildcards.find(host[i:]); found != nil {
				s.virtualHosts = append(s.virtualHosts, found)
			}
		}
	}
	s.virtualHosts = append(s.virtualHosts, &x.others)
}
