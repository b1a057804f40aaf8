package cache

import (
	"strconv"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/rules"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

var (
	cacheStatus = message.NewField("Cache-Status", "")
	age         = message.NewField("Age", "")
)

// A forwardReason says why a request went on to the server (RFC 9211 §2.2).
type forwardReason string

const (
	forwardBypass   forwardReason = "bypass"
	forwardMethod   forwardReason = "method"
	forwardURIMiss  forwardReason = "uri-miss"
	forwardVaryMiss forwardReason = "vary-miss"
	forwardRequest  forwardReason = "request"
	forwardStale    forwardReason = "stale"
)

// A status is what Cache-Status tells of a request that went on to the server.
type status struct {
	reason       forwardReason
	serverStatus int // 0 if it gave none
	stored       bool
	collapsed    bool
	detail       string
}

// addStatus appends to those of the caches that are nearer the server (RFC 9211 §2).
func (l *Local) addStatus(h *message.Head, s status) {
	start := len(l.text)
	l.text = append(append(l.text, "fullbore; fwd="...), s.reason...)
	if s.serverStatus != 0 {
		l.text = strconv.AppendInt(append(l.text, "; fwd-status="...), int64(s.serverStatus), 10)
	}
	if s.stored {
		l.text = append(l.text, "; stored"...)
	}
	if s.collapsed {
		l.text = append(l.text, "; collapsed"...)
	}
	if s.detail != "" {
		l.text = append(append(l.text, "; detail="...), s.detail...)
	}
	h.Fields = append(h.Fields, cacheStatus.With(l.keep(start)))
}

// addHitStatus rounds the time down, so that it is negative for every stale response.
func (l *Local) addHitStatus(h *message.Head, f rules.Freshness) {
	ttl := f.TTL(l.now())
	if ttl <= 0 {
		ttl -= time.Second
	}
	start := len(l.text)
	l.text = strconv.AppendInt(append(l.text, "fullbore; hit; ttl="...), int64(ttl/time.Second), 10)
	h.Fields = append(h.Fields, cacheStatus.With(l.keep(start)))
}

func (l *Local) addAge(h *message.Head, f rules.Freshness) {
	start := len(l.text)
	l.text = strconv.AppendInt(l.text, int64(f.Age(l.now())/time.Second), 10)
	h.Fields = append(h.Fields, age.With(l.keep(start)))
}

// pass leaves a request to the next backend, and only marks its response.
func (w *wrapper) pass(r *backend.Request, downstream conn.Stream, reason forwardReason, notStored rules.Reason) conn.Stream {
	r.Record.Cache = record.CacheBypass
	r.Record.NotStored = notStored
	if r.Record.GRPC {
		return w.next.Open(r, downstream)
	}
	return w.next.Open(r, &passedResponse{backend.Passthrough{Stream: downstream}, w.local, reason, notStored})
}

type passedResponse struct {
	backend.Passthrough
	local     *Local
	reason    forwardReason
	notStored rules.Reason
}

func (p *passedResponse) Head(h *message.Head, end bool) {
	if !h.Interim() {
		p.local.text = p.local.text[:0]
		p.local.addStatus(h, status{reason: p.reason, serverStatus: h.Status, detail: p.notStored.String()})
	}
	p.Stream.Head(h, end)
}
