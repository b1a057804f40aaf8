package route

import (
	"math/rand/v2"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomRule(r *rand.Rand) Rule {
	rule := Rule{
		Listener: pick(r, "", "", "in", "out"),
		Host:     pick(r, "", "", "", "a.t", "*.t", "*.a.t"),
		Methods:  pick(r, nil, nil, []string{"GET"}, []string{"PUT"}, []string{"GET", "PUT"}),
		Headers:  pick(r, nil, nil, map[string]string{"A": "1"}, map[string]string{"a": "2"}, map[string]string{"A": "1", "B": "1"}),
	}
	switch r.IntN(5) {
	case 0:
		rule.Path = pick(r, "/", "/a", "/a/", "/a/b")
	case 1, 2:
		rule.PathPrefix = pick(r, "/", "/a", "/a/", "/a/b", "/b")
	case 3:
		rule.GRPCService, rule.GRPCMethod = "a", pick(r, "", "b")
	}
	return rule
}

type plainRequest struct {
	listener, method, host, path string
	fields                       []string
}

const grpcField = "content-type: application/grpc"

// score is the specification, rule by rule: nil for no match, and otherwise higher for more specific.
func (q plainRequest) score(r Rule) []int {
	host, whole, prefix := 0, r.Path, strings.TrimSuffix(r.PathPrefix, "/")
	if r.GRPCMethod != "" {
		whole = "/" + r.GRPCService + "/" + r.GRPCMethod
	} else if r.GRPCService != "" {
		prefix = "/" + r.GRPCService
	}
	switch {
	case r.Host == q.host:
		host = 100
	case strings.HasPrefix(r.Host, "*") && strings.HasSuffix(q.host, r.Host[1:]):
		host = len(r.Host)
	case r.Host != "":
		return nil
	}
	if whole != "" && whole != q.path || !strings.HasPrefix(q.path+"/", prefix+"/") ||
		r.Listener != "" && r.Listener != q.listener || r.Methods != nil && !slices.Contains(r.Methods, q.method) ||
		r.GRPCService != "" && !slices.Contains(q.fields, grpcField) {
		return nil
	}
	for name, value := range r.Headers {
		if !slices.Contains(q.fields, strings.ToLower(name)+": "+value) {
			return nil
		}
	}
	return []int{host, len(whole), len(prefix), min(1, len(r.Methods)), len(r.Headers)}
}

// ranking lists the rules that match, the best first.
func (q plainRequest) ranking(rules []Rule) (matching []int) {
	for i, r := range rules {
		if q.score(r) != nil {
			matching = append(matching, i)
		}
	}
	slices.SortStableFunc(matching, func(a, b int) int { return slices.Compare(q.score(rules[b]), q.score(rules[a])) })
	return matching
}

// everyRequest covers each case that the rules of randomRule can tell apart.
func everyRequest() (all []plainRequest) {
	for _, listener := range []string{"in", "out"} {
		for _, method := range []string{"GET", "PUT", "POST"} {
			for _, host := range []string{"t", "a.t", "b.t", "c.b.a.t"} {
				for _, path := range []string{"/", "/ab", "/a", "/a/", "/a/c", "/a/b", "/a/b/c", "/b"} {
					for _, fields := range [][]string{nil, {"a: 1"}, {"a: 2"}, {"b: 1", "a: 1"}, {"a: 1", "a: 2", "a: 1"}} {
						all = append(all, plainRequest{listener, method, host, path, fields},
							plainRequest{listener, method, host, path, append([]string{grpcField}, fields...)})
					}
				}
			}
		}
	}
	return all
}

func TestAgainstReference(t *testing.T) {
	var s Scratch
	requests := everyRequest()
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		rules := make([]Rule, r.IntN(40))
		for i := range rules {
			rules[i] = randomRule(r)
		}
		table, wins := NewTable(rules), map[int]bool{}
		for _, q := range requests {
			target := pick(r, "", "/x/..", "/%2e") + strings.ReplaceAll(q.path, "a", pick(r, "a", "%61")) + pick(r, "", "?/b")
			h := request(q.method, pick(r, q.host, strings.ToUpper(q.host)+".:80"), target, q.fields...)
			want := append(q.ranking(rules), -1)
			if r.IntN(20) == 0 {
				checkExplanation(t, table.Explain(q.listener, h), want)
			}
			if got, cause := table.Match(q.listener, h, &s); got != want[0] || got < 0 && cause != message.NoRoute {
				t.Fatalf("seed %d, %+v: got rule %d, want %d", seed, q, got, want[0])
			}
			wins[want[0]] = true
		}
		shadows := table.Shadows([]string{"in", "out"})
		for i := range rules {
			if slices.ContainsFunc(shadows, func(s Shadow) bool { return s.Rule == i }) == wins[i] {
				t.Fatalf("seed %d: rule %d %+v wins: %v, but the shadows are %v", seed, i, rules[i], wins[i], shadows)
			}
		}
	}
}

func checkExplanation(t *testing.T, e Explanation, want []int) {
	t.Helper()
	got := []int{e.Winner.Rule}
	for _, v := range e.Outranked {
		got = append(got, v.Rule)
	}
	if !slices.Equal(got, want[:max(1, len(want)-1)]) {
		t.Fatalf("explained as %+v, want the order %v", e, want)
	}
}

func FuzzTarget(f *testing.F) {
	for _, seed := range []string{"/a/../b?c", "/v1/%2e%2e/admin", "/v1//x/..%2fprivate", `/v1/\../x`, "/x/..;/admin", "/%"} {
		f.Add(seed)
	}
	table := NewTable(guardedRules)
	f.Fuzz(func(t *testing.T, target string) {
		if !message.IsTarget([]byte(target)) {
			return
		}
		h := request("GET", "x", target)
		index, _ := table.Match("", h, new(Scratch))
		if index < 0 {
			return
		}
		if guardedRules[index].StripPrefix {
			h.Target = table.StripPrefix(index, h.Target)
		}
		sent, query, _ := strings.Cut(string(h.Target), "?")
		if _, want, _ := strings.Cut(target, "?"); query != want || !IsPath(sent) {
			t.Fatalf("%q is sent as %q", target, h.Target)
		}
		// This is how a Go file server reads a path.
		decoded, err := url.PathUnescape(sent)
		read := path.Clean(decoded)
		if guardedRules[index].StripPrefix {
			read = "/v1" + read
		}
		private := strings.HasPrefix(read+"/", "/v1/private/") || strings.HasPrefix(read+"/", "/admin/") && read != "/admin/login"
		if err == nil && private && !guardedRules[index].Guarded {
			t.Fatalf("%q reaches %s by rule %d", target, read, index)
		}
	})
}
