package variable

import (
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
)

// rule gives {{param id}} for the first segment, and {{param rest}} for those after it.
var rule = func() *route.Table {
	regex, err := route.ParseRegex(`^/[^/]*/(?P<rest>.*)$`)
	if err != nil {
		panic(err)
	}
	return route.NewTable([]route.Rule{{ParamSources: []route.ParamSource{{Path: "/{id}"}, {Regex: regex}}}})
}()

// request has x as its header X and as its cookie x.
func request(target, x string) Request {
	h := &message.Head{Method: []byte("GET"), Authority: []byte("Example.com.:8443"), Target: []byte(target)}
	h.Fields = []message.Field{
		message.NewField("X", x), message.NewField("Cookie", "ax=0; x="+x), message.NewField("cookie", "x=late"),
		message.NewField("List", "a"), message.NewField("list", "b"), message.NewField("X-Forwarded-Proto", "https"),
	}
	return Request{Head: h, Client: netip.MustParseAddr("2001:db8::1"), Paths: new(route.Scratch)}
}

const refused = "refused"

func outcome(text []byte, ok bool) string {
	if !ok {
		return refused
	}
	return strings.TrimPrefix(string(text), "before")
}

func TestHeaders(t *testing.T) {
	for _, c := range []struct{ name, template, target, x, want string }{
		{"A", "{{method}} {{scheme}}://{{host}}{{path}} {{query}} {{client_ip}}", "/a%20b?c=%20", "", "GET https://example.com/a%20b c=%20 2001:db8::1"},
		{"A", "{{path_and_query}} {{header host}}", "/a?b", "", "/a?b Example.com.:8443"},
		{"A", "{{header LIST}}|{{header Cookie}}|{{cookie x}}|{{cookie X}}", "/", "1", "a, b|ax=0; x=1; x=late|1|"},
		{"A", "Bearer {{header None}}", "/", "", "Bearer"},
		{"A", "{{param id}} {{param rest}}", "/caf%C3%A9%20x/b/c", "", "café x b/c"},
		{"A", "{{param id}}", "/%20a%0d%0aB:%20c%00%09", "", "%20a%0D%0AB: c%00%09"},
		{"A", "{{header X}}{{param id}}", "/%7B%7Bhost%7D%7D", "{{client_ip}}", "{{client_ip}}{{host}}"},
		{"A", "{{ host }}{{Host}}{{host x}}{{header}}{{header a b}}{{host}{{{host}}}{{{{host}}{{", "/", "", "{{ host }}{{Host}}{{host x}}{{header}}{{header a b}}{{host}{example.com}{{host}}{{"},
		{"A", `name="{{header X}}"; {{header X}}`, "/", `"\`, `name="\"\\"; "\`},
		{"Set-Cookie", "a={{header X}}{{param id}}; Secure", "/%0a;", "1; Domain=b", "a=1%3B Domain=b%0a%3B; Secure"},
		{"Cookie", "{{header Cookie}}; a=b", "/", "1", "ax=0; x=1; x=late; a=b"},
		{"Location", "{{path}}/", "//other.test?q", "", "/other.test/"},
		{"Location", "/{{param rest}}", `/a/\other.test`, "", "/%5Cother.test"},
		{"Location", "/login?next={{path_and_query}}", "/a%20b?c=d&e", "", "/login?next=/a%2520b%3Fc%3Dd%26e"},
		{"Location", "{{scheme}}://{{host}}{{path_and_query}}", "/a?b", "", "https://example.com/a?b"},
		{"Location", "https://{{header X}}.example.com/", "/", "other.test/", ""},
	} {
		f, _ := NewHeader(c.name, c.template, rule).Expand([]byte("before"), request(c.target, c.x))
		if string(f.Value) != c.want {
			t.Errorf("%s: %s for %s and %q is %q, want %q", c.name, c.template, c.target, c.x, f.Value, c.want)
		}
	}
}

func TestTargets(t *testing.T) {
	for _, c := range []struct{ template, target, x, rewrite, redirect string }{
		{"/b", "/a?x=1", "", "/b?x=1", ""},
		{"/b?y=2", "/a?x=1", "", "/b?y=2&x=1", "/b?y=2"},
		{"/b?y=2", "/a", "", "/b?y=2", ""},
		{"/b?{{query}}&y=2", "/a?x=1", "", "/b?x=1&y=2", ""},
		{"/b?{{query}}&y=2", "/a", "", "/b?y=2", ""},
		{"/b?y=2&{{query}}", "/a", "", "/b?y=2", ""},
		{"/b?{{query}}", "/a", "", "/b", ""},
		{"/b?", "/a?x=1", "", "/b", ""},
		{"/b?y=2?", "/a?x=1", "", "/b?y=2", "/b?y=2?"},
		{"/b?q={{query}}", "/a?x=1&y", "", "/b?q=x%3D1%26y", ""},
		{"/b?q={{param rest}}&h={{header X}}", "/a/b+c%20d/&e=%23", "%41 #", "/b?q=b%2Bc%20d/%26e%3D%23&h=%2541%20%23", ""},
		{"/v2{{path}}", "/a/b%2F?c", "", "/v2/a/b%2F?c", ""},
		{"/v2{{path_and_query}}", "/a?c", "", "/v2/a?c", ""},
		{"/v2/{{param id}}/{{param rest}}", "/a%2Fb/c/d%3F", "", "/v2/a%2Fb/c/d%3F", ""},
		{"/v2/{{header X}}/{{query}}?", "/?a/b", `a/b?c#d\e;%2e é`, "/v2/a%2Fb%3Fc%23d%5Ce%3B%252e%20%C3%A9/a%2Fb", ""},
		{"{{param rest}}", "/a///other.test", "", "/other.test", ""},
		{"/{{header X}}/other.test", "/", "", "/other.test", ""},
		{"/{{param rest}}", `/a/\other.test`, "", "/%5Cother.test", ""},
		{"/v2/{{header X}}/b", "/", "..", refused, ""},
		{"/v2/{{cookie x}}", "/", ".", refused, ""},
		{"/v2/{{param id}}.", "/%2E", "", refused, ""},
		{"/v2/{{header X}}", "/", "...", "/v2/...", ""},
	} {
		if c.redirect == "" {
			c.redirect = c.rewrite
		}
		rewrite := outcome(NewRewriteTarget(c.template, rule).Append([]byte("before"), request(c.target, c.x)))
		redirect := outcome(NewRedirectTarget(c.template, rule).Append([]byte("before"), request(c.target, c.x)))
		if rewrite != c.rewrite || redirect != c.redirect {
			t.Errorf("%s for %s and %q gives %s and %s, want %s and %s", c.template, c.target, c.x, rewrite, redirect, c.rewrite, c.redirect)
		}
	}
}

func TestHosts(t *testing.T) {
	for _, c := range []struct{ template, target, x, want string }{
		{"www.{{host}}", "/", "", "www.example.com"},
		{"{{header Host}}", "/", "", "Example.com.:8443"},
		{"{{header X}}:81", "/", "[::1]", "[::1]:81"},
		{"{{param id}}.example.com", "/%61.b", "", "a.b.example.com"},
		{"{{param id}}.example.com", "/other.test%2F", "", refused},
		{"{{param id}}.example.com", "/other.test:80", "", refused},
		{"{{header X}}.example.com", "/", `other.test\`, refused},
		{"{{header X}}.example.com", "/", "", refused},
		{"example.com{{header X}}", "/", ".other.test", refused},
		{"example.com{{header X}}", "/", "@other", refused},
		{"{{header X}}", "/", "a@other.test", refused},
		{"{{header X}}", "/", "", refused},
	} {
		if got := outcome(NewHost(c.template, rule).Append([]byte("before"), request(c.target, c.x))); got != c.want {
			t.Errorf("%s for %s and %q is %s, want %s", c.template, c.target, c.x, got, c.want)
		}
	}
}

func expansion() func() {
	const all = "{{client_ip}}{{scheme}}{{host}}{{method}}{{path}}{{query}}{{request_id}}{{param id}}{{header X}}{{cookie x}}"
	header, target, host := NewHeader("A", all, rule), NewRewriteTarget("/"+all+"?"+all, rule), NewHost("www.{{host}}", rule)
	r, text := request("/a%20b/c?d=e", "f g"), make([]byte, 0, 2<<10)
	return func() {
		header.Expand(text, r)
		target.Append(text, r)
		host.Append(text, r)
	}
}

func TestExpandingAllocatesNothing(t *testing.T) {
	if n := testing.AllocsPerRun(100, expansion()); n > 0 {
		t.Errorf("%v allocations for each request", n)
	}
}

func BenchmarkExpand(b *testing.B) {
	expand := expansion()
	b.ReportAllocs()
	for b.Loop() {
		expand()
	}
}

// Whatever a client sends, a template that is valid gives a valid header, target or host.
func FuzzTemplate(f *testing.F) {
	for _, template := range []string{"/a/{{param id}}?b={{header X}}&{{query}}", "{{path}}", "{{{{host}}}", `"{{cookie x}}"`, "{{param rest}}.a", "https://{{host}}/"} {
		f.Add(template, `/%0d%0a//\..?a=%`, `../"\ ?#`)
	}
	f.Fuzz(func(t *testing.T, template, target, x string) {
		if !message.IsTarget([]byte(target)) || !message.IsValue([]byte(x+template)) {
			return
		}
		r := request(target, x)
		if text := expand(nil, parse(Quote(template)), r); string(text) != template {
			t.Errorf("quoted, it reads %q", text)
		}
		for _, name := range []string{"A", "Set-Cookie", "Location"} {
			if field, _ := NewHeader(name, template, rule).Expand(nil, r); !message.IsValue(field.Value) {
				t.Errorf("%s is %q", name, field.Value)
			}
		}
		if host, ok := NewHost(template, rule).Append(nil, r); ok && In(template) && !message.IsAuthority(host) {
			t.Errorf("the host is %q", host)
		}
		if !In(template) || !message.IsTarget([]byte(Sample(template))) || strings.Contains(template, `\`) {
			return
		}
		compiled := NewRewriteTarget(template, rule)
		whole, ok := compiled.Append(nil, r)
		path, _ := compiled.AppendPath(nil, r)
		if !ok || !compiled.HasVariables() {
			return
		}
		_, err := url.PathUnescape(string(path))
		if err != nil || !message.IsTarget(whole) || !route.IsPath(string(path)) || strings.HasPrefix(string(path), "//") || strings.Contains(string(path), `\`) {
			t.Errorf("the target is %q", whole)
		}
	})
}
