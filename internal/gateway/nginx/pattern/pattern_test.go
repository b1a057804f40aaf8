package pattern

import (
	"slices"
	"strings"
	"testing"
)

func TestFinalLookaheadIsExact(t *testing.T) {
	p, err := Compile(`/\.(?!well-known).*`, false)
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]bool{
		"/.env": true, "/.": true, "/.well": true, "/.well-knowx": true, "/.well-known/.git": true, "/.well-known/a": false, "/a.b": false,
	} {
		if p.MatchString(path) != want {
			t.Errorf("%s: want %v", path, want)
		}
	}
}

func TestWiden(t *testing.T) {
	for pcre, want := range map[string]string{
		`^/(?!(a|b)[)])x.*\.php$`: `^/(?:)x.*\.php$`,
		`(?<!\.min)\.js$`:         `(?:)\.js$`,
		`^/(a++)/(?>b)\1`:         `^/(a+)/(?:b)(?:.*)`,
		`^/a\K(?R)`:               `^/`,
	} {
		if got := Widen(pcre, false).String(); got != want {
			t.Errorf("%s: got %s, want %s", pcre, got, want)
		}
	}
}

func TestWords(t *testing.T) {
	p, _ := Compile(`^(GET|HEAD|P(UT|OST))$`, false)
	if words, anchored := p.Words(); !anchored || !slices.Equal(words, []string{"GET", "HEAD", "PUT", "POST"}) {
		t.Errorf("got %q, %v", words, anchored)
	}
}

// What a pattern says of a prefix holds for each path under it.
func FuzzPrefixes(f *testing.F) {
	f.Add(`^/api/?(.*)$`, "/api/", "a/b")
	f.Add(`\.php$`, "/a/", "b.php")
	f.Add(`^/(a|b)/x`, "/b", "/x")
	f.Add(`(?i)^/Ab`, "/a", "b")
	f.Fuzz(func(t *testing.T, source, prefix, rest string) {
		Widen(source, false)
		p, err := Compile(source, false)
		path := prefix + rest
		isASCII := !strings.ContainsFunc(path, func(c rune) bool { return c < ' ' || c > '~' })
		if err != nil || !strings.HasPrefix(prefix, "/") || !isASCII {
			return
		}
		groups := p.FindStringSubmatch(path)
		if groups != nil && (!p.MayMatchUnder(prefix) || !strings.HasPrefix(path, p.Start)) {
			t.Errorf("%s matches %s, against what it says of %s", source, path, prefix)
		}
		if tail, covers := p.Covers(prefix); covers && (groups == nil || len(groups) > 1 && groups[1] != tail+rest) {
			t.Errorf("%s gives %q for %s, and claims to cover %s with %q", source, groups, path, prefix, tail)
		}
	})
}
