// Package respond has the backends that answer from the configuration: a fixed response, and a redirect.
package respond

import (
	"net/http"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/errorpage"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
)

var (
	plainText = message.NewField("Content-Type", "text/plain; charset=utf-8")
	location  = message.NewField("Location", "")
)

// A responder answers within the request's Head, so one serves all the requests of its route in turn.
type responder struct {
	backend.Discard
	local *conn.Local
	// compose completes the response's head. It returns a Cause other than Finished to refuse the request.
	compose func(r *backend.Request, h *message.Head) message.Cause
	body    []byte
	// errorPages stand in for a body that the configuration does not give.
	errorPages errorpage.Pages

	life       loop.Lifetime
	request    *backend.Request
	downstream conn.Stream
	response   message.Head
}

// Fixed answers every request alike.
func Fixed(local *conn.Local, settings *config.Response, errorPages errorpage.Pages) backend.Backend {
	body := []byte(settings.Body)
	compose := func(_ *backend.Request, h *message.Head) message.Cause {
		h.Status, h.Length = settings.Status, int64(len(body))
		if len(body) > 0 {
			h.Fields = append(h.Fields, plainText)
		} else if h.Status == http.StatusNotModified {
			h.Length = message.UnknownLength
		}
		return message.Finished
	}
	return &responder{local: local, compose: compose, body: body, errorPages: errorPages}
}

// Redirect sends clients elsewhere. rule is the table of the route alone.
func Redirect(local *conn.Local, settings *config.Redirect, rule *route.Table) backend.Backend {
	return &responder{local: local, compose: newRedirect(settings, rule).compose}
}

func (s *responder) Open(r *backend.Request, downstream conn.Stream) conn.Stream {
	s.request, s.downstream = r, downstream
	return s
}

func (s *responder) Head(request *message.Head, requestEnded bool) {
	r, downstream, h := s.request, s.downstream, &s.response
	s.request, s.downstream = nil, nil
	h.Clear()
	h.Close = true // the rest of the request is not wanted
	h.Fields = append(h.Fields, s.local.Date())
	if cause := s.compose(r, h); cause != message.Finished {
		downstream.Reset(message.Fault{Cause: cause})
		return
	}
	body := s.body
	if len(body) == 0 && !r.Record.GRPC {
		body = s.errorPages.Replace(h, nil)
	}
	hasBody := len(body) > 0 && !request.IsHEAD()
	watch := s.life.Watch()
	downstream.Head(h, !hasBody)
	if hasBody && watch.Alive() {
		downstream.Data(body, true)
	}
	if !requestEnded && watch.Alive() {
		downstream.Reset(message.Fault{Cause: message.Finished})
	}
}

func (s *responder) Reset(message.Fault) { s.life.End() }
