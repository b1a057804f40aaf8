package config

import (
	"strings"
	"testing"
)

// routesOf reads routes written as [name=]prefix>upstream.
func routesOf(text string) *Config {
	c := new(Config)
	for word := range strings.FieldsSeq(text) {
		name, rest, named := strings.Cut(word, "=")
		if !named {
			name, rest = "", word
		}
		prefix, upstream, _ := strings.Cut(rest, ">")
		c.Routes = append(c.Routes, Route{Name: name, Match: Match{PathPrefix: prefix}, Upstream: upstream})
	}
	return c
}

func TestUnnamedRoutesKeepTheirNumbersOverAReload(t *testing.T) {
	for _, test := range []struct{ former, next, want string }{
		{"", "/a>x /b>x", "route-1 route-2"},
		{"/a>x /b>x", "/new>x /a>x /b>x", "route-3 route-1 route-2"},
		{"/a>x /b>x", "/b>x /a>y", "route-2 route-1"},
		{"/a>x /b>x", "/b>x", "route-2"},
		{"/a>x /b>x", "/a>x /b>x /c>x /d>x", "route-1 route-2 route-3 route-4"},
		{"/a>x /b>x", "/edited>x /b>x", "route-1 route-2"},
		{"/a>x /b>x", "/other>y /b>x", "route-3 route-2"},
		{"/a>x /b>x", "route-1=/c>x /a>x /b>x", "route-1 route-3 route-2"},
		{"shop=/a>x /b>x", "/a>x /b>x", "route-1 route-2"},
		{"/a>x /a>y", "/new>z /a>x /a>y", "route-3 route-1 route-2"},
	} {
		var names []string
		for _, r := range Successor(routesOf(test.next), WithDefaults(routesOf(test.former))).Routes {
			names = append(names, r.Name)
		}
		if got := strings.Join(names, " "); got != test.want {
			t.Errorf("from %q to %q: got %s, want %s", test.former, test.next, got, test.want)
		}
	}
}

func TestDescribeMatch(t *testing.T) {
	for want, m := range map[string]Match{
		"/*":                       {},
		"GET,POST a.test/api/*":    {Methods: []string{"post", "GET"}, Host: "a.test", PathPrefix: "/api/"},
		"/shop.Cart/*":             {GRPCService: "shop.Cart"},
		"/x with X-Token on plain": {Path: "/x", Headers: map[string]string{"X-Token": "secret"}, Listener: "plain"},
	} {
		if got := DescribeMatch(m); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
