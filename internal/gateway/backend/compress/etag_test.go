package compress

import (
	"bytes"
	"slices"
	"testing"
)

func FuzzTags(f *testing.F) {
	for _, seed := range []string{"v1", "", "a-fullbore", `W/"a-fullbore", W/b-fullbore`, `-fullbore"`, "a,b"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if restored := unmarked(text); !bytes.Contains(text, tagMark) && !bytes.Equal(restored, text) {
			t.Fatalf("%q became %q", text, restored)
		}
		if bytes.ContainsAny(text, `" ,`) {
			return
		}
		tag := slices.Concat(quote, text, quote)
		if restored := unmarked(marked(tag)); !bytes.Equal(restored, tag) {
			t.Fatalf("%s came back as %s", tag, restored)
		}
	})
}
