package route

import (
	"cmp"
	"math/rand/v2"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

func withRegex(r Rule, texts ...string) Rule {
	for _, text := range texts {
		re, err := ParseRegex(text)
		if err != nil {
			panic(err)
		}
		r.ParamSources = append(r.ParamSources, ParamSource{Regex: re})
	}
	return r
}

func regexRule(text string) Rule    { return withRegex(Rule{}, text) }
func guardedRegex(text string) Rule { return withRegex(Rule{Guarded: true}, text) }

func randomPatternRule(r *rand.Rand, regexes ...string) Rule {
	rule := Rule{
		Hosts:   pick(r, nil, nil, nil, []string{"a.t", "b.t"}, []string{"*.t", "t"}),
		Methods: pick(r, nil, nil, nil, []string{"GET"}),
		Headers: pick(r, nil, nil, nil, map[string]string{"a": "1"}),
		Query:   pick(r, nil, nil, nil, map[string]string{"k": "x"}, map[string]string{"k": "y"}, map[string]string{"k": "x", "l": "x"}),
		Cookies: pick(r, nil, nil, nil, map[string]string{"c": "x"}, map[string]string{"c": "y"}),
	}
	switch r.IntN(5) {
	case 0:
		rule.Path = pick(r, "/a", "/a/b", "/{x}", "/a/{x}", "/{x}/b", "/{x}/{y}", "/a/{x}/c")
	case 1, 2:
		rule.PathPrefix = pick(r, "/", "/a", "/a/b", "/b", "/{x}/b", "/a/{x}", "/{x}")
	case 3:
		rule = withRegex(rule, pick(r, regexes...))
	}
	return rule
}

// A patternRequest has no spelling that servers could read in two ways.
type patternRequest struct {
	method, host, path, query, cookie string
	fields                            []string
}

func randomPatternRequest(r *rand.Rand) patternRequest {
	return patternRequest{
		method: pick(r, "GET", "PUT"), host: pick(r, "t", "a.t", "c.t", "u"),
		path:  pick(r, "/a", "/b", "/ab", "/a/b", "/a/c", "/b/b", "/a/b/c", "/a/a/c", "/b/a.png", "/a/b.png"),
		query: pick(r, "", "k=x", "k=y", "l=x&k=x"), cookie: pick(r, "", "c=x", "d=1; c=y"), fields: pick(r, nil, []string{"a: 1"}),
	}
}

func (q patternRequest) head() *message.Head {
	return request(q.method, q.host, q.path+"?"+q.query, append([]string{"cookie: " + q.cookie}, q.fields...)...)
}

var expressions = map[string]*regexp.Regexp{}

func compiled(expression string) *regexp.Regexp {
	if expressions[expression] == nil {
		expressions[expression] = regexp.MustCompile(expression)
	}
	return expressions[expression]
}

var wildcards = strings.NewReplacer("{x}", "[^/]+", "{y}", "[^/]+")

// score is the specification for a rule, but for the order of regexes: nil for no match, and else higher for better.
func (q patternRequest) score(r Rule) []int {
	host := 0
	for _, pattern := range r.Hosts {
		if pattern == q.host {
			host = 2
		} else if pattern[0] == '*' && strings.HasSuffix(q.host, pattern[1:]) {
			host = max(host, 1)
		}
	}
	template := r.Path + strings.TrimSuffix(r.PathPrefix, "/")
	expression, kind := "^"+wildcards.Replace(template), 0
	switch {
	case len(r.ParamSources) > 0:
		expression, kind = r.ParamSources[0].Regex.String(), 1
	case strings.Contains(r.Path, "{"):
		expression, kind = expression+"$", 2
	case r.Path != "":
		expression, kind = expression+"$", 3
	default:
		expression += "(/|$)"
	}
	has := func(wanted map[string]string, separator string, list []string) bool {
		for name, value := range wanted {
			if !slices.Contains(list, name+separator+value) {
				return false
			}
		}
		return true
	}
	if host == 0 && r.Hosts != nil || r.Methods != nil && r.Methods[0] != q.method || !has(r.Headers, ": ", q.fields) ||
		!has(r.Query, "=", strings.Split(q.query, "&")) || !has(r.Cookies, "=", strings.Split(q.cookie, "; ")) ||
		!compiled(expression).MatchString(q.path) {
		return nil
	}
	score := []int{host, kind, strings.Count(template, "/")}
	for segment := range strings.SplitSeq(template, "/") {
		score = append(score, count(!strings.HasPrefix(segment, "{")))
	}
	return append(score, len(r.Methods), len(r.Headers), len(r.Query), len(r.Cookies))
}

func (q patternRequest) winner(rules []Rule) int {
	best := -1
	var bestScore []int
	for i, r := range rules {
		score := q.score(r)
		isLaterRegex := score != nil && best >= 0 && score[1] == 1 && slices.Equal(score[:2], bestScore[:2]) &&
			r.ParamSources[0].Regex != rules[best].ParamSources[0].Regex
		if slices.Compare(score, bestScore) > 0 && !isLaterRegex {
			best, bestScore = i, score
		}
	}
	return best
}

// Guards must not cost a plainly spelled request its route, so every other seed has some.
func TestPatternsAgainstReference(t *testing.T) {
	var s Scratch
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 1))
		rules := make([]Rule, r.IntN(25))
		for i := range rules {
			rules[i] = randomPatternRule(r, `^/a`, `b$`, `\.png$`, `^/[ab]/[a-c]$`, `/b`, `(?i)^/A/B`)
			rules[i].Guarded = seed%2 == 0 && r.IntN(3) == 0
		}
		table := NewTable(rules)
		shadows := table.Shadows(nil)
		for range 60 {
			q := randomPatternRequest(r)
			want := q.winner(rules)
			h := q.head()
			h.Target = []byte(strings.ReplaceAll(string(h.Target), "a", pick(r, "a", "%61")))
			if got, cause := table.Match("", h, &s); got != want || cause == message.BadRequest {
				t.Fatalf("seed %d, %+v: got rule %d (%v, guard %d), want %d", seed, q, got, cause, s.variants.guard, want)
			}
			if slices.ContainsFunc(shadows, func(s Shadow) bool { return s.Rule == want }) {
				t.Fatalf("seed %d: rule %d wins %+v, but is said never to", seed, want, q)
			}
		}
	}
}

// respell returns a request that some server reads as q.
func (q patternRequest) respell(r *rand.Rand) patternRequest {
	lastSlash := strings.LastIndexByte(q.path, '/')
	q.path = pick(r, q.path, q.path, q.path+"/", "/"+q.path, q.path+";x", q.path+";.png", q.path+"%00.png", q.path+"%3F.png", q.path+"%0A",
		q.path+".", "/b/..%2F"+q.path[1:], "/b/..;"+q.path, q.path+"/x.png%2F..", "/"+strings.ReplaceAll(q.path[1:], "/", "%2F"),
		"/"+strings.ReplaceAll(q.path[1:], "/", `\`), q.path[:lastSlash]+"/."+"%2F"+q.path[lastSlash+1:], strings.Replace(q.path, "b", "%2562", 1))
	if q.query != "" {
		q.query = pick(r, q.query, strings.ToUpper(q.query), "z=1;"+q.query, q.query+";z", "k=y&"+q.query, q.query+"&k=x", q.query+"&k=y",
			strings.Replace(q.query, "k=", "k[]=", 1), strings.Replace(q.query, "k=", "+%6B=", 1), q.query+"%20", q.query+"%00")
	} else {
		q.query = pick(r, "", "", strings.Repeat("z=1&", 1000)+"k=x")
	}
	if q.cookie != "" {
		q.cookie = pick(r, q.cookie, strings.ToUpper(q.cookie), "z=1, "+q.cookie, "z=1 "+q.cookie, q.cookie+"; c=x", "c=y; "+q.cookie,
			strings.NewReplacer("=x", "=%78", "=y", `="\171"`).Replace(q.cookie), strings.Replace(q.cookie, "c=", "%63 = ", 1))
	} else {
		q.cookie = pick(r, "", "", `z="; c=x; y="`)
	}
	return q
}

func TestNoSpellingPassesAGuard(t *testing.T) {
	var s Scratch
	tried := 0
	for seed := range uint64(1000) {
		r := rand.New(rand.NewPCG(seed, 2))
		rules := make([]Rule, 1+r.IntN(12))
		for i := range rules {
			// The last five are there to take other spellings.
			rules[i] = randomPatternRule(r, `^/a`, `b$`, `^/[ab]/[a-c]$`, `\.png$`, `^/[A-Z]`, `/$`, `[;\\%]`, `^/[^/]+/$`, `.*`)
			rules[i].Guarded = r.IntN(3) == 0
		}
		table := NewTable(append(rules, Rule{}))
		for range 40 {
			q := randomPatternRequest(r)
			guard, _ := table.Match("", q.head(), &s)
			if guard < 0 || guard == len(rules) || !rules[guard].Guarded {
				continue
			}
			tried++
			recased := q
			recased.path = pick(r, q.path, q.path, strings.ToUpper(q.path), strings.Replace(q.path, "a", "A", 1))
			other := recased.respell(r)
			got, _ := table.Match("", other.head(), &s)
			if got < 0 || got == guard {
				continue
			}
			// The file itself may rank a regex above the guard for a plain path, or by its host.
			isRankedAbove := func(path string) bool {
				taker := &table.rules[got]
				isBelow := table.rules[guard].meetsPath([]byte(path), &s) || q.score(Rule{Hosts: taker.Hosts})[0] > q.score(rules[guard])[0]
				return len(taker.regexes) > 0 && taker.meetsPath([]byte(path), &s) && isBelow
			}
			if !isRankedAbove(recased.path) && !isRankedAbove(recased.path+"/") {
				t.Fatalf("seed %d: %+v takes the guarded %d: %s,\nbut %.60v takes %d: %s", seed, q, guard, table.rules[guard].show(), other, got, table.rules[got].show())
			}
		}
	}
	if tried < 3000 {
		t.Errorf("only %d requests met a guard", tried)
	}
}

func (r *rule) show() string {
	text := strings.Join(r.Hosts, ",") + " " + cmp.Or(r.Path, r.PathPrefix+"/*")
	for _, re := range r.regexes {
		text += " ~ " + re.text
	}
	return text
}

func TestGuardedPatterns(t *testing.T) {
	const refused = -1
	table := NewTable([]Rule{
		0:  {},
		1:  {Path: "/users/{id}/keys", Guarded: true},
		2:  {Path: "/users/me/keys"},
		3:  regexRule(`^/public/`),
		4:  guardedRegex(`\.sql$`),
		5:  {PathPrefix: "/admin", Guarded: true},
		6:  regexRule(`^/admin/Open/`),
		7:  guardedRegex(`^/codes/[^a-z]+$`),
		8:  {Path: "/docs/{page}", Guarded: true},
		9:  {Path: "/docs/{page}/"},
		10: {PathPrefix: "/t/{tenant}", StripPrefix: true},
		11: {PathPrefix: "/t/{tenant}/private", Guarded: true},
		12: withRegex(Rule{Path: "/orders/{id}", Guarded: true}, `/[0-9]+$`),
	})
	var s Scratch
	for target, want := range map[string]int{
		"/users/7/keys": 1, "/users/%37/k%65ys": 1, "/users/me/keys": 2, "/users//keys": 0, "/users/7/keys/": refused, "/USERS/7/keys": refused,
		"/users/7%2Fkeys": refused, "/users/7//keys": refused,
		"/dump.sql": 4, "/a%0Ab.sql": 4, "/dump.SQL": refused, "/dump.sql;x": refused, "/dump.sql%00.png": refused, "/dump.sql%0A": refused,
		"/public/a.sql": 3, "/public/a.sql/": 3, "/public/a%20b.sql": 3, "/public/..%2Fa.sql": refused,
		"/admin/Open/a": 6, "/admin/Open/a%20b": 6, "/admin/open/a": 5, "/admin/Open/..;/a": refused,
		"/codes/ABC": 7, "/codes/1/": 7, "/codes/abc": 0, "/CODES/1": refused,
		"/docs/a": 8, "/docs/a/": 9, "/DOCS/a": refused,
		"/t/a/x": 10, "/t/a/private": 11, "/t/a/..%2Fprivate": refused, "/t/a/PRIVATE": refused,
		"/orders/1": 12, "/orders/x": 0, "/orders/1/": refused, "/Orders/1": refused,
	} {
		if got, _ := table.Match("", request("GET", "x", target), &s); got != want {
			t.Errorf("%s: got rule %d, want %d", target, got, want)
		}
	}
}

func TestARegexIsNotJudgedByGuardsThatItsRequestsCannotReach(t *testing.T) {
	table := NewTable([]Rule{
		0: withRegex(Rule{Host: "a.t"}, `/b`),
		1: {Host: "a.t"},
		2: withRegex(Rule{Host: "b.t"}, `/b|^/[A-Z]`),
		3: {Path: "/b", Guarded: true},
		4: {Guarded: true},
		5: {PathPrefix: "/static"},
		6: regexRule(`^/static/.*\.png$`),
	})
	for url, want := range map[string]int{"a.t /b/": 0, "a.t /b/x%20y": 0, "a.t /B": 1, "b.t /b/": 2, "b.t /B": -1, "c.t /b/": -1} {
		host, target, _ := strings.Cut(url, " ")
		if got, _ := table.Match("", request("GET", host, target), new(Scratch)); got != want {
			t.Errorf("%s: got rule %d, want %d", url, got, want)
		}
	}
	if got := table.Outrankings(); len(got) != 1 || got[0].Rule != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestAGuardOnTheFinalSlashLeavesOtherPathsAlone(t *testing.T) {
	table := NewTable([]Rule{{}, guardedRegex(`/$`)})
	for target, want := range map[string]int{"/a": 0, "/a/b": 0, "/a/": 1, "/a%2F": -1} {
		if got, _ := table.Match("", request("GET", "x", target), new(Scratch)); got != want {
			t.Errorf("%s: got rule %d, want %d", target, got, want)
		}
	}
}

func TestQueryAndCookies(t *testing.T) {
	rules := []Rule{
		0: {},
		1: {Query: map[string]string{"a b": "c&d"}},
		2: {Query: map[string]string{"debug": ""}},
		3: {Cookies: map[string]string{"plan": "pro"}},
		4: {Headers: map[string]string{"A": "1"}},
	}
	table := NewTable(rules)
	for _, test := range []struct {
		want int
		head *message.Head
	}{
		{1, request("GET", "x", "/?x=%zz&a+b=c%26d")},
		{1, request("GET", "x", "/?a%20b=1&a%20b=c%26d", "Cookie: plan=pro")},
		{0, request("GET", "x", "/?a+b=c&d")},
		{2, request("GET", "x", "/?debug")},
		{2, request("GET", "x", "/?debug=&")},
		{0, request("GET", "x", "/?DEBUG&debug=1")},
		{3, request("GET", "x", "/", "Cookie: a=1", `cookie: b;plan="pro" ; c=2`)},
		{0, request("GET", "x", "/", "Cookie: xplan=pro; plan=pros; a=plan=pro; Plan=pro")},
		{4, request("GET", "x", "/?debug", "A: 1")},
	} {
		if got, _ := table.Match("", test.head, new(Scratch)); got != test.want {
			t.Errorf("%s %v: got rule %d, want %d", test.head.Target, test.head.Fields, got, test.want)
		}
	}
}

func TestTooManyDoubtsAreRefused(t *testing.T) {
	rules, query := []Rule{{}, {Path: "/admin", Guarded: true}}, url.Values{}
	for _, tag := range strings.Split("a b c d e", " ") {
		rules = append(rules, Rule{Query: map[string]string{"tag": tag}})
		query.Add("tag", tag)
		got, _ := NewTable(rules).Match("", request("GET", "x", "/?"+query.Encode()), new(Scratch))
		if (got < 0) != (len(query["tag"]) > maxDoubts) {
			t.Errorf("%s: got rule %d", query.Encode(), got)
		}
	}
}

func TestReadingsOfAQueryShareOneBudget(t *testing.T) {
	table := NewTable([]Rule{{}, guardedRegex(`\.sql$`), {Query: map[string]string{"a": "1", "b": "1", "c": "1", "d": "1"}}})
	const doubtful = "?a=1&a=2&b=1&b=2&c=1&c=2&d=1&d=2"
	long := "/" + strings.Repeat("x", 8<<10)
	for target, want := range map[string]int{"/x" + doubtful: 2, long + "?a=1&a=2": 0, long + doubtful: -1} {
		if got, _ := table.Match("", request("GET", "x", target), new(Scratch)); got != want {
			t.Errorf("a target of %d bytes: got rule %d, want %d", len(target), got, want)
		}
	}
}

func TestParams(t *testing.T) {
	template := func(path string) Rule { return Rule{Path: path, ParamSources: []ParamSource{{Path: path}}} }
	for _, test := range []struct {
		rule         Rule
		target, want string
	}{
		{template("/u/{id}/{post-id}"), "/%75/a%2Fb%20/x/../7?q", "id=a%2Fb%20 post-id=7"},
		{regexRule(`^/é/(?P<rest>.*)\.(\w+)$`), "/%C3%A9/a%2Fb/%25%0A%2e%70ng?q.x", "1=a%2Fb/%25%0A 2=%70ng rest=a%2Fb/%25%0A"},
		{regexRule(`^/(?:a(?P<x>.)|b(?P<x>.))`), "/b7", "1= 2=7 x=7"},
		{regexRule(`^/(.)(.*)`), "/%2Fa", "1=%2F 2=a"},
		{regexRule(`(100%)$`), "/is100%25", "1=100%25"},
		{withRegex(Rule{}, `^/(?P<outer>.)/(.)`, `(.)$`), "/a/b/c", "1=c outer=a"},
	} {
		e := NewTable([]Rule{test.rule}).Explain("", request("GET", "x", test.target))
		if got := strings.Join(e.Params, " "); got != test.want {
			t.Errorf("%s: got %q, want %q", test.target, got, test.want)
		}
	}
}

func TestOutrankings(t *testing.T) {
	admin := Rule{PathPrefix: "/admin", Guarded: true, Checks: []Check{{ID: 1}}}
	for _, test := range []struct {
		rule Rule
		want string
	}{
		{regexRule(`\.png$`), "/admin/.png"},
		{regexRule(`^/[a-z]+/v[0-9]{2}$`), "/admin/v11"},
		{regexRule(`(?i)^/ADMIN$`), "/admin"},
		{regexRule(`^/(api|admin)/.+`), "/admin/x"},
		{regexRule(`^/api/|^/admins`), ""},
		{regexRule(`^/[^/]+\.png$`), ""},
		{withRegex(Rule{PathPrefix: "/static"}, `\.png$`), ""},
		{withRegex(Rule{Guarded: true, Checks: admin.Checks}, `\.png$`), ""},
		{Rule{Path: "/{user}/profile"}, "/admin/profile"},
		{Rule{Path: "/admin/{page}"}, ""},
		{Rule{Path: "/users/{id}"}, ""},
		{Rule{PathPrefix: "/{tenant}"}, ""},
		{Rule{PathPrefix: "/{tenant}/api"}, "/admin/api"},
	} {
		table, got := NewTable([]Rule{admin, test.rule}), ""
		for _, o := range table.Outrankings() {
			got = o.Path
		}
		if got != test.want || got != "" && !table.Takes(1, got, []string{""}) {
			t.Errorf("%s: got %q, want %q", table.rules[1].show(), got, test.want)
		}
	}
}

func TestOutrankingsOfARegex(t *testing.T) {
	for _, test := range []struct {
		rule        Rule
		guard, want string
	}{
		{regexRule(`\.png$`), `^/admin/`, "/admin/.png"},
		{regexRule(`/$`), `^/admin`, "/admin/"},
		{regexRule(`^/static/`), `/\.`, "/static/.x"},
		{Rule{Path: "/users/{id}"}, `\.sql$`, "/users/x.sql"},
		{regexRule(`^/\.well-known/`), `/\.`, ""},
		{regexRule(`^/api/`), `^/admin/`, ""},
		{regexRule(`\.png$`), `\.sql$`, ""},
	} {
		guard := withRegex(Rule{Guarded: true}, test.guard)
		got := ""
		for _, o := range NewTable([]Rule{test.rule, guard}).Outrankings() {
			got = o.Path
		}
		if got != test.want {
			t.Errorf("before %s: got %q, want %q", test.guard, got, test.want)
		}
		if found := NewTable([]Rule{guard, test.rule}).Outrankings(); len(found) > 0 && test.rule.Path == "" {
			t.Errorf("a regex behind %s outranks it: %v", test.guard, found)
		}
	}
}

// FuzzRegex checks the shortcuts around package regexp against that package.
func FuzzRegex(f *testing.F) {
	for _, seed := range [][2]string{{`^/a`, "/a%2fb"}, {`\.p(h)p$`, "/%25.php"}, {`(?i)^/É(.*)`, "/%C3%A9%0A"}, {`^/a|b\Q(`, "/b("}, {"�", "/%FF"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, text, path string) {
		re, err := ParseRegex(text)
		if err != nil || !message.IsTarget([]byte(path)) || !IsPath(path) {
			return
		}
		parts := regexp.MustCompile("%2[fF]").Split(path, -1)
		for i := range parts {
			parts[i], _ = url.PathUnescape(parts[i])
		}
		want := regexp.MustCompile("(?s)" + text).MatchString(strings.Join(parts, "%2F"))
		table := NewTable([]Rule{{ParamSources: []ParamSource{{Regex: re}}}, {Host: "other", PathPrefix: "/a", Guarded: true}})
		if e := table.Explain("", request("GET", "x", path)); (e.Winner.Rule == 0) != want && e.Cause != message.BadRequest {
			t.Errorf("%q on %q: got %+v, want %v", text, path, e, want)
		}
		re.exampleBelow("/a/")
		re.anyCase().matches([]byte(path))
	})
}

func FuzzPairs(f *testing.F) {
	f.Add("k=x&K[]=%78;k", `c="\170"; c = y, d="`)
	table := NewTable([]Rule{{}, {Query: map[string]string{"k": "x"}, Guarded: true}, {Cookies: map[string]string{"c": "x"}, Guarded: true}})
	f.Fuzz(func(t *testing.T, query, cookie string) {
		index, _ := table.Match("", request("GET", "x", "/?"+query, "Cookie: "+cookie), new(Scratch))
		values, _ := url.ParseQuery(query)
		if index == 0 && slices.Contains(values["k"], "x") {
			t.Errorf("%q passes the guard", query)
		}
	})
}
