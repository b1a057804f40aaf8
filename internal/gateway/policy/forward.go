package policy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/policy/token"
)

const (
	// maxQuestions bounds the requests that one route has open with its service.
	maxQuestions = 1024
	// maxRefusal bounds the body of a refusal. A longer one is left out.
	maxRefusal    = 64 << 10
	complainEvery = 10 * time.Second
)

// A forwardGuard asks an outside service, with a GET that has the request's headers.
type forwardGuard struct {
	url     string
	client  *http.Client
	timeout time.Duration
	copied  nameSet
	backlog backlog

	log           *slog.Logger
	nextComplaint atomic.Int64
}

// An answer is what the service said.
type answer struct {
	status int
	fields []message.Field
	body   []byte
}

func (a *answer) approves() bool { return a.status < 300 }

func (c *compiler) forwardGuard(settings *config.ForwardAuth) (*forwardGuard, error) {
	address, err := url.Parse(settings.URL)
	if err != nil {
		return nil, token.WithoutURL(err)
	}
	client, err := c.holder.clients.lend(c.Set, c.services.key(settings.URL, settings.CA, 0), func() (*http.Client, error) {
		transport, err := c.services.transport(settings.CA)
		transport.DisableCompression, transport.MaxIdleConnsPerHost = true, maxQuestions
		return &http.Client{Transport: transport}, err
	})
	return &forwardGuard{
		url: settings.URL, client: client, timeout: settings.Timeout, copied: newNameSet(settings.CopyHeaders...),
		backlog: backlog{most: maxQuestions, patience: settings.Timeout + time.Second}, log: c.holder.log.With("service", address.Host),
	}, err
}

func (g *forwardGuard) check(p *Passage) Verdict {
	q, ok := p.newQuestion()
	if !ok {
		return Verdict{Cause: message.BadRequest}
	}
	var said *answer
	return p.await(&g.backlog, func(ctx context.Context) {
		var err error
		said, err = g.askAll(ctx, q)
		if err != nil && ctx.Err() == nil {
			g.complain(err)
		}
	}, func() Verdict { return g.obey(p, said) })
}

// askAll returns the first answer that is no approval, or else the last.
func (g *forwardGuard) askAll(ctx context.Context, q question) (said *answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, g.timeout)
	defer cancel()
	for _, method := range q.methods {
		said, err = g.ask(ctx, q, method)
		if err != nil || !said.approves() {
			break
		}
	}
	return said, err
}

func (g *forwardGuard) ask(ctx context.Context, q question, method string) (*answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, g.url, nil)
	if err != nil {
		return nil, token.WithoutURL(err)
	}
	request.Header, request.Close = q.header.Clone(), q.logsIn
	request.Header.Set("X-Forwarded-Method", method)
	reply, err := g.client.Transport.RoundTrip(request) // which follows no redirect
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode < 200 || reply.StatusCode >= 500 {
		return nil, fmt.Errorf("it answered %d", reply.StatusCode)
	}
	said := &answer{status: reply.StatusCode}
	said.body, err = io.ReadAll(io.LimitReader(reply.Body, maxRefusal+1))
	if err != nil {
		return nil, err
	}
	if len(said.body) > maxRefusal {
		said.body = nil
		reply.Header.Del("Content-Encoding")
	}
	said.fields, err = endToEndFields(reply.Header)
	if err != nil {
		return nil, err
	}
	return said, nil
}

func endToEndFields(header http.Header) (fields []message.Field, err error) {
	for _, options := range header.Values("Connection") {
		for name := range message.Members([]byte(options)) {
			header.Del(string(name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			switch f := message.NewField(name, value); {
			case !message.IsToken(f.Name) || !message.IsValue(f.Value):
				return nil, errors.New("its reply has a malformed header")
			case !f.Kind.HopByHop() && f.Kind != message.ContentLength && name != "Date":
				fields = append(fields, f.With(message.TrimSpace(f.Value)))
			}
		}
	}
	return fields, nil
}

func (g *forwardGuard) obey(p *Passage, said *answer) Verdict {
	if said == nil {
		return Verdict{Cause: message.Undecided}
	}
	if said.approves() {
		p.head.Fields = g.copied.removeFrom(p.head.Fields)
		for _, f := range said.fields {
			if g.copied.has(f.Name) {
				p.head.Fields = append(p.head.Fields, f)
			}
			if message.EqualFold(f.Name, "set-cookie") { // the service has renewed the session, and may have revoked the old one
				p.tell(f)
			}
		}
		return Verdict{}
	}
	v := Verdict{Cause: message.Forbidden, Reply: p.local.newReply(said.status, len(said.body)), Body: said.body}
	v.Reply.Fields = append(append(v.Reply.Fields, slices.DeleteFunc(said.fields, steersCaches)...), noStore)
	switch {
	case said.status < 400, said.status == http.StatusUnauthorized: // a redirect leads to a login page
		v.Cause = message.Unauthenticated
	case said.status == http.StatusTooManyRequests:
		v.Cause = message.RateLimited
	}
	return v
}

func (g *forwardGuard) complain(err error) {
	now, next := loop.Clock(), g.nextComplaint.Load()
	if int64(now) >= next && g.nextComplaint.CompareAndSwap(next, int64(now.Add(complainEvery))) {
		g.log.Warn("the auth service gave no verdict, so requests are refused", "error", err)
	}
}
