package nginx

import (
	"cmp"
	"maps"
	"net/http"
	"slices"

	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
	"github.com/fullbore-go/fullbore/internal/gateway/nginx/pattern"
)

// A part is something of a request, besides its host and path, that both an if and a route can test.
type part struct {
	place place
	name  string
}

type place int

const (
	inMethod place = iota
	inHeader
	inQuery
	inCookie
)

var theMethod = part{place: inMethod}

// A requestCase gives some parts a value. The others have none of the values that are tested for.
type requestCase map[part]string

// A pathTest is the regex of a rewrite or an if that only some of an entry's paths match.
type pathTest struct {
	directive *conf.Directive
	regex     *pattern.Pattern
	// inServer says that it comes before any location is chosen.
	inServer bool
}

// questions gathers what the requests of one entry were asked.
type questions struct {
	values    map[part][]string
	pathTests []pathTest
}

func (q *questions) count() (n int) {
	for _, values := range q.values {
		n += len(values)
	}
	return n
}

// isOneOf answers for this request's case, and notes that the other cases matter.
func (r *request) isOneOf(p part, values []string) bool {
	r.asked.values[p] = appendNew(r.asked.values[p], values...)
	if p == theMethod && slices.Contains(values, http.MethodGet) { // or a guarded route for GET would take it
		r.asked.values[p] = appendNew(r.asked.values[p], http.MethodHead)
	}
	return slices.Contains(values, r.assumed[p])
}

const maxCases = 128

// cases lists each combination of the values, with the most specific first, or nothing if they are too many.
func (q *questions) cases() []requestCase {
	cases := []requestCase{nil}
	parts := slices.SortedFunc(maps.Keys(q.values), func(a, b part) int { return cmp.Or(cmp.Compare(b.place, a.place), cmp.Compare(b.name, a.name)) })
	for _, p := range parts {
		if len(cases)*(len(q.values[p])+1) > maxCases {
			return nil
		}
		var specific []requestCase
		for _, value := range q.values[p] {
			for _, c := range cases {
				specific = append(specific, with(c, p, value))
			}
		}
		cases = append(specific, cases...)
	}
	return cases
}

// routesFor follows an entry's requests, and returns a route for each case that ends differently. It also returns
// the tests of the path that it took to fail.
func (s *site) routesFor(e entry) ([]route, []pathTest) {
	asked := &questions{values: map[part][]string{}}
	for {
		cases, known := asked.cases(), asked.count()
		if cases == nil {
			return []route{s.closedRoute(blockedBy(e.directive(s.server), "its conditions would take more than %d routes", maxCases))}, nil
		}
		routes := make([]route, len(cases))
		for i, c := range cases {
			routes[i] = s.newRequest(e, c, asked).answer()
		}
		if asked.count() == known {
			return s.withoutMisses(e, distinctRoutes(cases, routes)), asked.pathTests
		}
	}
}

// withoutMisses leaves the cases that never come to an entry's test to later routes. That works only if no route for
// all cases stands in their way.
func (s *site) withoutMisses(e entry, routes []route) []route {
	if routes[len(routes)-1].missedTest {
		routes = routes[:len(routes)-1]
	}
	for i, r := range routes {
		if r.missedTest && e.location == nil {
			routes[i] = s.closedRoute(blockedBy(e.test.directive, "%s", goesOnToLocations))
			routes[i].Match = r.Match
		}
	}
	return routes
}

// distinctRoutes drops each case that ends as all its generalizations do, since one of those then takes its requests.
func distinctRoutes(cases []requestCase, routes []route) (distinct []route) {
	for i, c := range cases {
		differs := len(c) == 0
		for j, general := range cases {
			differs = differs || c.refines(general) && !routes[i].actsLike(routes[j])
		}
		followsGET := c[theMethod] == http.MethodHead && slices.ContainsFunc(distinct, func(r route) bool {
			return slices.Contains(r.Match.Methods, http.MethodGet)
		})
		if !differs && !followsGET {
			continue
		}
		routes[i].Match = c.match()
		twin := slices.IndexFunc(distinct, routes[i].differsOnlyInMethods)
		if twin >= 0 {
			distinct[twin].Match.Methods = append(distinct[twin].Match.Methods, c[theMethod])
		} else {
			distinct = append(distinct, routes[i])
		}
	}
	// Regexes rank by their order alone.
	slices.SortStableFunc(distinct, func(a, b route) int { return b.Match.conditions() - a.Match.conditions() })
	return distinct
}

func (r route) differsOnlyInMethods(other route) bool {
	a, b := r.Match, other.Match
	return a.Methods != nil && b.Methods != nil && r.actsLike(other) &&
		maps.Equal(a.Headers, b.Headers) && maps.Equal(a.Query, b.Query) && maps.Equal(a.Cookies, b.Cookies)
}

// conditions counts those that a requestCase gives.
func (m match) conditions() int {
	return min(len(m.Methods), 1) + len(m.Headers) + len(m.Query) + len(m.Cookies)
}

func (c requestCase) refines(general requestCase) bool {
	for p, value := range general {
		if c[p] != value {
			return false
		}
	}
	return true
}

func (c requestCase) match() (m match) {
	for p, value := range c {
		switch p.place {
		case inMethod:
			m.Methods = []string{value}
		case inHeader:
			m.Headers = with(m.Headers, p.name, value)
		case inQuery:
			m.Query = with(m.Query, p.name, value)
		case inCookie:
			m.Cookies = with(m.Cookies, p.name, value)
		}
	}
	return m
}
