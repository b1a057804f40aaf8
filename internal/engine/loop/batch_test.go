package loop

import (
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// inOneTurn opens n connections and has each send its number while the loop is kept from looking.
func inOneTurn(t *testing.T, r *rig, n int, setUp func(all []*script, i int)) (clients []*net.TCPConn) {
	var all []*script
	address := r.serve(nil, func(s *script) { all = append(all, s) })
	for i := range n {
		clients = append(clients, dial(t, address))
		testenv.Eventually(t, "it is accepted", func() bool { return r.sum(func(*Loop) int { return len(all) }) > i })
	}
	r.Each(func(*Loop) {
		for i, c := range clients {
			setUp(all, i)
			_, _ = fmt.Fprintf(c, "<%d>", i)
		}
	})
	r.Each(func(*Loop) {}) // the turn that reads them
	for _, c := range clients {
		_ = c.CloseWrite()
	}
	return clients
}

func TestInputThatWasReadAheadSurvivesWhatOthersDo(t *testing.T) {
	r := newRig(t, Options{Loops: 1})
	clients := inOneTurn(t, r, 4*maxUnbatched, func(all []*script, i int) {
		s := all[i]
		s.data = func(p []byte) int {
			if s.paused {
				t.Errorf("%d got input while it was paused", i)
			}
			s.Write(p)
			if i%4 == 0 {
				all[i+1].Pause()
				s.Loop().Post(all[i+1].Resume)
				all[i+2].Close()
			}
			return len(p)
		}
	})
	for i, c := range clients {
		if i%4 != 2 {
			expectAll(t, c, fmt.Appendf(nil, "<%d>", i))
		} else if got, _ := io.ReadAll(c); len(got) > 0 {
			t.Errorf("%d was closed before its turn, and still answered %q", i, got)
		}
	}
}

func TestUnsharedOutputLeavesBeforeTheNextIsServed(t *testing.T) {
	r := newRig(t, Options{Loops: 1})
	clients := inOneTurn(t, r, 4, func(all []*script, i int) {
		all[i].SetFlushEarly(i != 1)
		all[i].data = func(p []byte) int {
			switch i {
			case 0:
				all[3].Write([]byte("!"))
			case 2:
				// The first is unshared, the second is not, and the last has yet to be read.
				if a, b, c := all[0].Sent(), all[1].Sent(), all[3].Sent(); a != 3 || b != 0 || c != 0 {
					t.Errorf("they have sent %d, %d and %d bytes; want 3, 0 and 0", a, b, c)
				}
			}
			all[i].Write(p)
			return len(p)
		}
	})
	expectAll(t, clients[3], []byte("!<3>"))
}
