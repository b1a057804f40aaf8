package config

// SameRoute reports whether two routes have the same settings. The files that they name may have changed.
// A route with a Handler is like no other.
func SameRoute(a, b *Route) bool { return sameRoute(a, b) }

// SameUpstream is SameRoute for upstreams.
func SameUpstream(a, b *Upstream) bool { return sameUpstream(a, b) }

func samePointer[T any](a, b *T, same func(a, b *T) bool) bool {
	if a == nil || b == nil {
		return a == b
	}
	return same(a, b)
}

func sameSlice[T any](a, b []T, same func(a, b *T) bool) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range a {
		if !same(&a[i], &b[i]) {
			return false
		}
	}
	return true
}
