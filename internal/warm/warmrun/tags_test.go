package warmrun_test

import (
	"net/http"
	"testing"

	"github.com/fullbore-go/fullbore/internal/warm"
)

func TestPurgeByTagFailsOnANodeThatDoesNotObey(t *testing.T) {
	t.Parallel()
	for want, obeys := range map[string]func(*http.Request) bool{"ignores Surrogate-Key": always, "old copy is still served": never} {
		cache := &mockCache{stored: map[string]bool{}, obeys: obeys}
		node := newRecorder(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Surrogate-Key", "b a")
			cache.serve(w, r)
		})
		run(t, warm.Purge, node.URL+"/page", "--tag", "a").want(0, 1, 0, want)
	}
}

func TestTagFlagRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	node := newRecorder(t, nil)
	for _, args := range [][]string{{"--tag", " "}, {"--tag", "a\r\nB: c"}, {"--tag", "a", "--warm", node.URL + "/b"}} {
		if o := run(t, warm.Purge, append(args, node.URL)...); o.err == nil {
			t.Errorf("%q was accepted", args)
		}
	}
	node.want(t)
}
