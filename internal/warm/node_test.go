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
		failEight := func(isRetry bool) {
			time.Sleep(30 * time.Second)
			for range 8 {
				n.recordNoResponse(errors.New("timeout"), isRetry)
			}
		}
		want := func(down bool, when string) {
			for range 2 {
				if _, err := n.admission(); (err != nil) != down {
					t.Errorf("%s: %v", when, err)
				}
			}
		}
		failEight(false)
		failEight(true)
		failEight(true)
		want(false, "after one page hung on each worker")
		failEight(false)
		want(true, "after the next pages hung too")
		time.Sleep(time.Hour)
		want(false, "for a burst of tasks much later")
		failEight(false)
		want(true, "after those got no reply")
	})
}

func TestNodesShareTheWorkers(t *testing.T) {
	r := &Run{Options: Options{Concurrency: 1500}}
	for activeNodes, want := range map[int32]int{0: 1500, 1: 1500, 2: maxWorkers / 2, MaxNodes: 1} {
		r.activeNodes.Store(activeNodes)
		if r.workersPerNode() != want {
			t.Errorf("each of %d nodes may have %d", activeNodes, r.workersPerNode())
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
	if got := own.address().destinationFor(secure); got != (destination{"a.test:443", "a.test"}) {
		t.Errorf("a URL's own host is dialed as %v", got)
	}
}
