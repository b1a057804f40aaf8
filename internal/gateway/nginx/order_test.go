package nginx_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
)

var orderSeed = flag.Uint64("order-seed", 1, "the seed of TestRandomLocationsAgreeWithNginx")

// A siteMaker writes random locations over so few letters that they overlap in every way.
type siteMaker struct {
	*rand.Rand
	text      strings.Builder
	locations int
}

func (m *siteMaker) pick(choices ...string) string { return choices[m.IntN(len(choices))] }

func (m *siteMaker) path(pieces int) (path string) {
	for range pieces {
		path += m.pick("a", "b", "a/", "b/", "a/", "a.x")
	}
	return path
}

func (m *siteMaker) regex() string {
	return m.pick(`\.x$`, `^/a`, `^/b/`, `/b`, `a/$`, `^/[AC]`, `^/a/b`, `^/(a|b)/a`, `^/a/.*\.x$`, `^/[ab]+$`, `^/a/(?!b)`)
}

func (m *siteMaker) block(prefix string, depth int, inRegex bool) {
	taken := map[string]bool{}
	for range m.IntN(7 - 2*depth) {
		modifier, path := m.pick("", "", "", "^~", "=", "~", "~*"), prefix+m.path(m.IntN(3))
		if inRegex {
			modifier = "~"
		}
		isRegex := strings.HasPrefix(modifier, "~")
		key := strings.TrimPrefix(modifier, "^~") + path
		if isRegex {
			path = m.regex()
		} else if taken[key] {
			continue
		}
		taken[key] = true
		m.locations++
		fmt.Fprintf(&m.text, "location %s %s {\nadd_header X-Location %d;\n%s\n", modifier, path, m.locations, m.content(isRegex))
		if modifier != "=" && depth < 2 && m.IntN(3) == 0 {
			m.block(path, depth+1, isRegex)
		}
		m.text.WriteString("}\n")
	}
}

func (m *siteMaker) content(isRegex bool) string {
	script := ""
	if m.IntN(5) == 0 {
		script = m.pick(`rewrite ^/a/(.*)$ /new/$1 break;`, `rewrite \.x$ /b/ permanent;`, `rewrite ^/b/a /a/b last;`,
			`rewrite ^/a/(.*)$ /b/b/$1 last;`,
			`if ($request_method = POST) { return 202; }`, `if ($uri ~ b/$) { return 203; }`)
	}
	if isRegex {
		return script + m.pick("return 204;", "proxy_pass http://app;")
	}
	return script + m.pick("return 204;", "proxy_pass http://app;", "proxy_pass http://app/to/;", "proxy_pass http://app/to;")
}

func TestRandomLocationsAgreeWithNginx(t *testing.T) {
	t.Parallel()
	const servers, requests = 25, 30
	m := &siteMaker{Rand: rand.New(rand.NewPCG(*orderSeed, 0))}
	sites := make([]string, servers)
	for i := range sites {
		m.text.Reset()
		m.block("/", 0, false)
		script := m.pick("", "", "", `rewrite ^/b/b /a/ redirect;`, `rewrite ^/b/a/$ /a/a;`, `if ($request_method = POST) { rewrite ^/a/a /b redirect; }`)
		sites[i] = fmt.Sprintf("server {\nlisten <port:http>; server_name s%d.test;\n%s\n%s}\n", i, script, &m.text)
	}
	p := startPair(t, map[string]string{"site.conf": "upstream app { server <backend:app>; }\nserver { listen <port:http>; return 404; }\n" + strings.Join(sites, "")})
	closed := 0
	for i, site := range sites {
		for range requests {
			request := fmt.Sprintf("http %s s%d.test/%s%s", m.pick("GET", "GET", "POST"), i, m.path(m.IntN(4)), m.pick("", "", "C"))
			twin, hadSlash := strings.CutSuffix(request, "/")
			if !hadSlash {
				twin += "/"
			}
			request += m.pick("", "?q=1")
			theirs, ours := p.ask(request)
			switch {
			case ours.Status == http.StatusServiceUnavailable:
				closed++
			case ours.Status == http.StatusBadRequest && (theirs.Status == http.StatusNotFound || p.refuses(twin)):
				// The gateway guards a path with and without its final slash.
			case fmt.Sprint(theirs) != fmt.Sprint(ours):
				t.Fatalf("seed %d, %s:\n  nginx %+v\ngateway %+v\n%s", *orderSeed, request, theirs, ours, site)
			}
		}
	}
	if closed > servers*requests/20 {
		t.Errorf("%d requests got 503: %q", closed, p.result.Losses)
	}
}

func (p *pair) refuses(request string) bool {
	_, ours := p.ask(request)
	return ours.Status >= http.StatusBadRequest
}
