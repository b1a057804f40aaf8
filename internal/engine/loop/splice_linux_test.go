package loop

import (
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A relay splices its first bytes to another connection, and copies the rest.
type relay struct {
	from, to *script
	left     int64
	spliced  *atomic.Int64
}

func (r *relay) SpliceTo() (*Conn, int64) {
	if r.left == 0 {
		return nil, 0
	}
	return r.to.Conn, r.left
}

func (r *relay) OnSpliced(n int) {
	r.left -= int64(n)
	r.spliced.Add(int64(n))
	if r.to.Full() {
		r.from.Pause()
	}
}

// startRelay returns the far ends of a relay that greets its sink first.
func startRelay(t *testing.T, r *rig, limit int64, spliced *atomic.Int64) (source, sink *net.TCPConn) {
	accepted := make(chan *script, 1)
	sink = dial(t, r.serve(nil, func(s *script) { accepted <- s }))
	to := await(t, accepted)
	source = dial(t, r.serve(nil, func(from *script) {
		to.Write([]byte("head"))
		from.pipeTo(to)
		from.Splice(&relay{from, to, limit, spliced})
		from.eof = func() { from.Close(); to.Close() }
		to.lost = func(error) { from.Abort() }
	}))
	return source, sink
}

func TestSplicedBytesKeepTheirPlace(t *testing.T) {
	onDrivers(t, func(t *testing.T, r *rig) {
		const limit = 5<<20 + 1
		var spliced atomic.Int64
		source, sink := startRelay(t, r, limit, &spliced)
		go sendAndShut(source, noise)
		expectAll(t, sink, append([]byte("head"), noise...))
		if _, native := r.Loops[0].driver.(*epoll); native != (spliced.Load() > 0) || spliced.Load() > limit {
			t.Errorf("%d bytes were spliced", spliced.Load())
		}
	})
}

func TestAbandonedPipeReachesNobody(t *testing.T) {
	r := newRig(t, Options{Loops: 1})
	var spliced atomic.Int64
	source, sink := startRelay(t, r, 1<<40, &spliced)
	stopped := make(chan struct{})
	go func() {
		for _, err := source.Write(noise); err == nil; _, err = source.Write(noise) {
			continue
		}
		close(stopped)
	}()
	_, _ = io.CopyN(io.Discard, sink, 1<<20)
	testenv.Eventually(t, "a pipe holds bytes", func() bool { return r.sum(pipesInUse) == 1 })
	reset(sink)
	await(t, stopped)

	source, sink = startRelay(t, r, 1<<40, &spliced)
	sendAndShut(source, []byte("fresh"))
	expectAll(t, sink, []byte("headfresh"))
	if n := r.sum(pipesInUse); n != 0 {
		t.Errorf("%d pipes are left", n)
	}
}

func pipesInUse(l *Loop) int { return l.pipes.open - len(l.pipes.free) }
