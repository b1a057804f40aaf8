package suggest

import "testing"

func TestNearest(t *testing.T) {
	keys := []string{"host", "path", "path_prefix", "methods", "api"}
	for word, want := range map[string]string{
		"hots": "host", "apii": "api", "PathPrefix": "path_prefix", "prefix": "path_prefix", "method": "methods",
		"path_prefx": "path_prefix", "auth": "", "x": "", "": "",
	} {
		if got := Nearest(word, keys); got != want {
			t.Errorf("%q: got %q, want %q", word, got, want)
		}
	}
}
