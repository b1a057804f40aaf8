package files

import (
	"net/url"
	"strings"
	"testing"
)

func FuzzNames(f *testing.F) {
	for _, path := range []string{"/a/b", "//a//", "/%2e%2e/a", "/a%2Fb", `/\a`, "/.well-known/a", "/%", "/a%4", "/a%00"} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		if location := string(appendSlashed(nil, []byte(path+"a"))); strings.HasPrefix(location, "//") && !strings.HasPrefix(strings.TrimLeft(path, "/"), "?") {
			t.Errorf("%q redirects to %q", path, location)
		}
		decoded, kind := appendName(nil, []byte(path))
		if kind != goodName {
			return
		}
		name := string(decoded)
		if name[0] != '/' || strings.ContainsAny(name, "\\\x00") || strings.Contains(name, "//") {
			t.Errorf("%q names %q", path, name)
		}
		segments := split(name)
		for _, segment := range segments {
			if segment[0] == '.' && segment != ".well-known" {
				t.Errorf("%q names the dotfile %q", path, name)
			}
		}
		if want, err := url.PathUnescape(path); err == nil && strings.Join(split(want), "/") != strings.Join(segments, "/") {
			t.Errorf("%q names %q, and to net/url %q", path, name, want)
		}
	})
}
