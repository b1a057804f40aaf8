package files

import (
	"net/http"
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

func FuzzRanges(f *testing.F) {
	for _, header := range []string{"bytes=0-0", "bytes=-5, 2-", "bytes=9-3", "bytes=0-9223372036854775807", "bytes=99999999999999999999-", "a=b"} {
		f.Add(header, uint32(10))
	}
	f.Fuzz(func(t *testing.T, header string, size uint32) {
		parts, status := appendRanges(nil, []byte(header), int64(size))
		if status != http.StatusPartialContent {
			return
		}
		var total int64
		for _, p := range parts {
			total += p.length
			if p.offset < 0 || p.length <= 0 || p.offset+p.length > int64(size) {
				t.Errorf("%q of %d bytes gives %+v", header, size, p)
			}
		}
		if len(parts) == 0 || len(parts) > maxRanges || total > int64(size) {
			t.Errorf("%q of %d bytes gives %d in %d parts", header, size, total, len(parts))
		}
	})
}
