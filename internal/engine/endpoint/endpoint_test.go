package endpoint

import (
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

var valid = []struct{ text, url, address string }{
	{"HTTP://Example.com", "http://example.com/", "example.com:80"},
	{"https://a:443/%2f/../b;c?d=%zz#e", "https://a/%2f/../b;c?d=%zz", "a:443"},
	{"h2c://my_app:8080?a", "h2c://my_app:8080/?a", "my_app:8080"},
	{"grpcs://bücher.example/é x", "grpcs://xn--bcher-kva.example/%C3%A9%20x", "xn--bcher-kva.example:443"},
	{"grpc://[fe80::1%25eth0]:443", "grpc://[fe80::1]:443/", "[fe80::1%eth0]:443"},
	{"http://user:secret@[::1]", "http://[::1]/", "[::1]:80"},
	{"unix:///run/a.sock", "unix:///run/a.sock", "/run/a.sock"},
	{" localhost:8080/?to=https://a ", "http://localhost:8080/?to=https://a", "localhost:8080"},
}

func TestParse(t *testing.T) {
	for _, test := range valid {
		if e, err := ParseLenient(test.text); err != nil || e.String() != test.url || e.Address() != test.address {
			t.Errorf("%q: got %v at %s, %v", test.text, e, e.Address(), err)
		}
	}
	for text, want := range map[string]string{
		"a:80": "no scheme", "htps://a": `did you mean "https"?`, "http://": "no host", "http://:80": "no host",
		"http://a:0": "1 to 65535", "http://a:65536": "1 to 65535", "http://::1": "brackets", "http://[a]": "not an IPv6",
		"http://a b": "not a host", "http://a..b": "not a host", "unix://a.sock": "absolute path",
		"http://user:secret/x@a": "percent-encode", "http://user:secret%@a": "percent-encode",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, test := range valid {
		f.Add(test.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		e, err := ParseLenient(text)
		if err == nil && (!message.IsAuthority([]byte(e.Authority())) || !message.IsTarget([]byte(e.Target))) {
			t.Fatalf("%q gives %q and %q, which cannot stand in a request", text, e.Authority(), e.Target)
		}
	})
}
