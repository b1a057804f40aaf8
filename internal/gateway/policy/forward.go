package policy

import (
	"context"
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
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

const (
	// maxAuthRequests bounds the requests that one route has open with its service.
	maxAuthRequests = 1024
	// maxRefusal bounds the body of a refusal. A longer one is left out.
	maxRefusal = 64 << 10
	logEvery   = 10 * time.Second
)

// A forwardGuard asks an outside service, with a GET that has the request's headers.
type forwardGuard struct {
	host    string
	url     string
	client  *http.Client
	timeout time.Duration
	copied  nameSet
	fixed   []message.Field // the configured headers
	varying variableHeaders
	backlog backlog

	log       *slog.Logger
	nextLogAt atomic.Int64
}

// An authResponse is what the service response.
type authResponse struct {
	status int
	fields []message.Field
	body   []byte
}

func (a *authResponse) approves() bool { return a.status < 300 }

func (c *compiler) forwardGuard(settings *config.ForwardAuth) (*forwardGuard, error) {
	address, err := url.Parse(settings.URL)
	if err != nil {
		return nil, token.WithoutURL(err)
	}
	client, err := c.holder.clients.lend(c.Set, c.services.key(settings.URL, settings.CA, 0), func() (*http.Client, error) {
		transport, err := c.services.transport(settings.CA)
		transport.DisableCompression, transport.MaxIdleConnsPerHost = true, maxAuthRequests
		return &http.Client{Transport: transport}, err
	})
	fixed, varying := splitByVariables(newFields(settings.Headers), c.rule)
	return &forwardGuard{
		url: settings.URL, host: address.Host, client: client, timeout: settings.Timeout, copied: newNameSet(settings.CopyHeaders...),
		fixed: fixed, varying: varying,
		backlog: backlog{maxJobs: maxAuthRequests, timeout: settings.Timeout + time.Second}, log: c.holder.log.With("service", address.Host),
	}, err
}

func (g *forwardGuard) check(p *RequestContext) Verdict {
	q, ok := p.newAuthRequest()
	if !ok {
		return Verdict{Cause: message.BadRequest, Err: errUnaskable}
	}
	q.configured = g.configuredHeaders(p, q.methods)
	var response *authResponse
	var err error
	return p.await(&g.backlog, func(ctx context.Context) {
		response, err = g.askAll(ctx, q)
		if err != nil && ctx.Err() == nil {
			g.logFailure(err)
		}
	}, func() Verdict { return g.verdict(p, response, err) })
}

// configuredHeaders expands them for each method, and with the target that X-Forwarded-Uri has.
func (g *forwardGuard) configuredHeaders(p *RequestContext, methods []string) map[string][]message.Field {
	if len(g.fixed)+len(g.varying) == 0 {
		return nil
	}
	byMethod := map[string][]message.Field{}
	judged := *p.head
	judged.Target = []byte(plainTarget(judged.Target))
	for _, method := range methods {
		judged.Method = []byte(method)
		byMethod[method], _ = g.varying.expand(slices.Clone(g.fixed), nil, p.variables(&judged))
	}
	return byMethod
}

// askAll returns the first answer that is no approval, or else the last.
func (g *forwardGuard) askAll(ctx context.Context, q authRequest) (response *authResponse, err error) {
	ctx, cancel := context.WithTimeout(ctx, g.timeout)
	defer cancel()
	for _, method := range q.methods {
		response, err = g.ask(ctx, q, method)
		if err != nil || !response.approves() {
			break
		}
	}
	return response, err
}

func (g *forwardGuard) ask(ctx context.Context, q authRequest, method string) (*authResponse, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, g.url, nil)
	if err != nil {
		return nil, token.WithoutURL(err)
	}
	request.Header, request.Close = q.header.Clone(), q.logsIn
	request.Header.Set("X-Forwarded-Method", method)
	for _, f := range q.configured[method] {
		request.Header.Del(string(f.Name))
		if len(f.Value) > 0 {
			request.Header.Set(string(f.Name), string(f.Value))
		}
	}
	reply, err := g.client.Transport.RoundTrip(request) // which follows no redirect
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode < 200 || reply.StatusCode >= 500 {
		return nil, record.Reason(fmt.Sprintf("it answered %d", reply.StatusCode))
	}
	response := &authResponse{status: reply.StatusCode}
	response.body, err = io.ReadAll(io.LimitReader(reply.Body, maxRefusal+1))
	if err != nil {
		return nil, err
	}
	if len(response.body) > maxRefusal {
		response.body = nil
		reply.Header.Del("Content-Encoding")
	}
	response.fields, err = endToEndFields(reply.Header)
	if err != nil {
		return nil, err
	}
	return response, nil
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
				return nil, record.Reason(fmt.Sprintf("its reply has a malformed header %.64q", name))
			case !f.Kind.HopByHop() && f.Kind != message.ContentLength && name != "Date":
				fields = append(fields, f.With(message.TrimSpace(f.Value)))
			}
		}
	}
	return fields, nil
}

func (g *forwardGuard) verdict(p *RequestContext, response *authResponse, err error) Verdict {
	if response == nil {
		return Verdict{Cause: message.Undecided, Err: g.noVerdict(err)}
	}
	if response.approves() {
		p.head.Fields = g.copied.removeFrom(p.head.Fields)
		for _, f := range response.fields {
			if g.copied.has(f.Name) {
				p.head.Fields = append(p.head.Fields, f)
			}
			if message.EqualFold(f.Name, "set-cookie") { // the service has renewed the session, and may have revoked the old one
				p.addResponseHeader(f)
			}
		}
		return Verdict{}
	}
	v := Verdict{Cause: message.Forbidden, Response: p.local.newResponse(response.status, len(response.body)), Body: response.body}
	v.Err = g.reason(fmt.Sprintf("answered %d", response.status))
	v.Response.Fields = append(append(v.Response.Fields, slices.DeleteFunc(response.fields, steersCaches)...), noStore)
	switch {
	case response.status < 400, response.status == http.StatusUnauthorized: // a redirect leads to a login page
		v.Cause = message.Unauthenticated
	case response.status == http.StatusTooManyRequests:
		v.Cause = message.RateLimited
	}
	return v
}

func (g *forwardGuard) logFailure(err error) {
	now, next := loop.Clock(), g.nextLogAt.Load()
	if int64(now) >= next && g.nextLogAt.CompareAndSwap(next, int64(now.Add(logEvery))) {
		g.log.Warn("the auth service gave no verdict, so requests are refused", "error", err)
	}
}
