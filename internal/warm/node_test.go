package warm

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fullbore-go/fullbore/internal/warm/urllist"
)

func TestWhenANodeIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &node{run: &Run{Options: Options{Concurrency: 8}}}
		silences := func(isRetry bool) {
			time.Sleep(30 * time.Second)
			for range 8 {
				n.noteAnswer(errors.New("timeout"), isRetry)
			}
		}
		want := func(down bool, when string) {
			for range 2 {
				if _, err := n.admission(); (err != nil) != down {
					t.Errorf("%s: %v", when, err)
				}
			}
		}
		silences(false)
		silences(true)
		silences(true)
		want(false, "after one page hung on each worker")
		silences(false)
		want(true, "after the next pages hung too")
		time.Sleep(time.Hour)
		want(false, "for a burst of tasks much later")
		silences(false)
		want(true, "after those got no reply")
	})
}

func TestNodesShareTheWorkers(t *testing.T) {
	r := &Run{Options: Options{Concurrency: 1500}}
	for working, want := range map[int32]int{0: 1500, 1: 1500, 2: maxWorkers / 2, MaxNodes: 1} {
		r.working.Store(working)
		if r.share() != want {
			t.Errorf("each of %d nodes may have %d", working, r.share())
		}
	}
}

func TestWhichRedirectsAreFollowed(t *testing.T) {
	const plain, secure = "http://a.test/", "https://a.test/"
	for _, c := range []struct {
		node     string
		from, to urllist.URL
		want     bool
	}{
		{"10.0.0.5", plain, secure, true},
		{"http://10.0.0.5:6081", plain, secure, true},
		{"10.0.0.5:80", plain, secure, false},
		{"10.0.0.5", secure, plain, false},
		{"10.0.0.5", secure, "https://b.test/", false},
	} {
		if a, err := ParseNode(c.node); err != nil || a.mayFollow(c.from, c.to) != c.want {
			t.Errorf("%+v: %v", c, err)
		}
	}
	own := worker{node: &node{Address: Address{host: "a.test", port: "80"}, run: new(Run)}, task: new(urllist.Entry)}
	if got := own.address().routeTo(secure); got != (route{"a.test:443", "a.test"}) {
		t.Errorf("a URL's own host is dialed as %v", got)
	}
}
