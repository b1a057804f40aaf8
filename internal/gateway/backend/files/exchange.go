package files

import (
	"container/list"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"syscall"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/byterange"
)

// maxSpare bounds the finished exchanges that a loop keeps for reuse.
const maxSpare = 256

// An exchange is one request for a file. It is the Stream that takes the request.
type exchange struct {
	exchangeState
	life  loop.Lifetime
	name  []byte
	parts []byterange.Part // of the response's body
}

// exchangeState is the part of an exchange that starts from zero.
type exchangeState struct {
	// Passthrough has no Stream until the request is passed on to the next backend.
	backend.Passthrough
	site       *site
	request    *backend.Request
	downstream conn.Stream

	clientURL backend.URL
	path      []byte // as an upstream would get it
	step      step
	outcome   outcome
	file      *file // if the outcome is serveFile
	err       error // if it is failed
	attempts  int
	waitsIn   *list.List
	waitsAt   *list.Element

	begun, requestEnded bool
	// early and trailers are what came of a body during the search, in case the next backend gets it.
	early    loop.Queue
	trailers []message.Field

	body body
}

func (s *site) newExchange(r *backend.Request, downstream conn.Stream) (x *exchange) {
	l := s.local
	if n := len(l.spare); n > 0 {
		x, l.spare = l.spare[n-1], l.spare[:n-1]
	} else {
		x = new(exchange)
	}
	x.site = s
	x.request = r
	x.downstream = downstream
	return x
}

// finish frees the exchange. The caller then makes its last calls downstream.
func (x *exchange) finish() {
	const usualName = 512
	l := x.site.local
	x.stopWaiting()
	x.closeFile()
	x.early.Release(&l.conns.Loop.Buffers)
	x.exchangeState = exchangeState{}
	x.life.End()
	if len(l.spare) < maxSpare && cap(x.name) <= usualName && cap(x.parts) <= 1 {
		l.spare = append(l.spare, x)
	}
}

func (x *exchange) stopWaiting() {
	if x.waitsIn != nil {
		x.waitsIn.Remove(x.waitsAt)
		x.waitsIn = nil
	}
}

func (x *exchange) Head(_ *message.Head, end bool) {
	x.begun = true
	x.requestEnded = end
	x.proceed()
}

// proceed acts on the outcome, once there is one and the request has begun.
func (x *exchange) proceed() {
	if !x.begun {
		return
	}
	switch x.outcome {
	case searching:
	case serveFile:
		x.serve()
	case addSlash:
		x.redirect()
	case notFound:
		x.refuse(http.StatusNotFound)
	case forbidden:
		x.refuse(http.StatusForbidden)
	case wrongMethod:
		x.refuse(http.StatusMethodNotAllowed, allow)
	case failed:
		x.fail(x.err)
	case passOn:
		x.passOn()
	}
}

func (x *exchange) fail(err error) {
	if named, ok := errors.AsType[*fs.PathError](err); ok { // a rewrite may have put a cookie into the file's name
		err = fmt.Errorf("%s the file: %w", named.Op, named.Err)
	}
	fault := message.Fault{Cause: message.Internal, Err: err}
	switch {
	case errors.Is(err, errDiskBusy):
		fault.Cause = message.Overloaded
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		fault.Cause = message.LocalLimit
	}
	downstream := x.downstream
	x.finish()
	downstream.Reset(fault)
}

// conclude ends the response with last, and declines what is left of the request.
func (x *exchange) conclude(last func(downstream conn.Stream)) {
	downstream := x.downstream
	if x.requestEnded {
		x.finish()
		last(downstream)
		return
	}
	watch := x.life.Watch()
	last(downstream)
	if watch.Alive() {
		x.finish()
		downstream.Reset(message.Fault{Cause: message.Finished})
	}
}

// mayPassOn reports whether the next backend could still want the request's body.
func (x *exchange) mayPassOn() bool { return x.site.next != nil && !x.body.started }

func (x *exchange) Data(p []byte, end bool) bool {
	if x.Stream != nil {
		return x.Stream.Data(p, end)
	}
	x.requestEnded = end
	if !x.mayPassOn() {
		return true
	}
	x.early.Append(&x.site.local.conns.Loop.Buffers, p)
	return x.early.Len() == 0
}

func (x *exchange) Trailers(fields []message.Field) {
	if x.Stream != nil {
		x.Stream.Trailers(fields)
		return
	}
	x.requestEnded = true
	if x.mayPassOn() {
		x.trailers = message.CloneFields(fields)
	}
}

func (x *exchange) Resume() {
	switch {
	case x.Stream != nil:
		x.Stream.Resume()
	case x.body.paused:
		x.body.paused = false
		x.sendBody()
	}
}

func (x *exchange) Reset(fault message.Fault) {
	upstream := x.Stream
	x.finish()
	if upstream != nil {
		upstream.Reset(fault)
	}
}

// Held counts a file in memory, since a slow client keeps it there after the cache has let go.
func (x *exchange) Held() int { return x.early.Len() + len(x.body.held) + x.Passthrough.Held() }

// passOn gives the next backend a request that had to wait for the disk. The response goes straight
// downstream, so the exchange does not learn of its end, and is left to the collector.
func (x *exchange) passOn() {
	r, downstream, early, trailers, ended := x.request, x.downstream, x.early, x.trailers, x.requestEnded
	defer early.Release(&x.site.local.conns.Loop.Buffers)
	x.early = loop.Queue{}

	stripped := r.Head.Target
	if x.site.stripPrefix != nil { // hash_by must see what it sees on any other route
		r.Head.Target = x.clientURL.Target
	}
	upstream := x.site.next.Open(r, &resetWatcher{backend.Passthrough{Stream: downstream}, &x.life})
	r.Head.Target = stripped
	x.Stream = upstream

	watch, more := x.life.Watch(), true
	upstream.Head(r.Head, ended && early.Len() == 0 && len(trailers) == 0)
	if watch.Alive() && early.Len() > 0 {
		more = upstream.Data(early.Bytes(), ended && len(trailers) == 0)
	}
	if watch.Alive() && len(trailers) > 0 {
		upstream.Trailers(trailers)
	}
	if watch.Alive() && !ended && more {
		downstream.Resume()
	}
}

// A resetWatcher tells passOn that the next backend has ended the exchange within a call.
type resetWatcher struct {
	backend.Passthrough
	life *loop.Lifetime
}

func (w *resetWatcher) Reset(fault message.Fault) {
	w.life.End()
	w.Stream.Reset(fault)
}
