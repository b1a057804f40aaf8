package loadtest

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/input/layout"
	"github.com/fullbore-go/fullbore/internal/load/frameload"
	"github.com/fullbore-go/fullbore/internal/load/httpload"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/load/vary"
)

const frameProtocol = "framed TCP"

func (r *Request) frameSubject(ctx context.Context, server endpoint.Endpoint) (*Subject, error) {
	switch {
	case r.hasHTTPOptions():
		return nil, errors.New("-X, -H, --http2, --targets and schemas are for HTTP and gRPC; a frame has only a --body")
	case server.Target != "/" || server.User != nil:
		return nil, fmt.Errorf("the URL of a frame server is only %s://host:port; a log-in goes in --credential", server.Scheme())
	}
	workload, err := r.frameWorkload()
	if err != nil {
		return nil, err
	}
	secure, err := r.TLSConfig()
	if err != nil {
		return nil, err
	}
	workload.Site = httpload.NewOrigin(ctx, server, frameProtocol, secure)
	about := result.Settings{Target: server.Scheme() + "://" + server.Address(), Protocol: frameProtocol, BodyBytes: len(r.Body)}
	return &Subject{Protocol: workload, About: about}, nil
}

// hasHTTPOptions reports whether anything is set that only HTTP or gRPC can use.
func (r *Request) hasHTTPOptions() bool {
	if r.Method != "" || len(r.Headers) > 0 || r.HTTP2 {
		return true
	}
	return r.Targets != "" || len(r.Protos)+len(r.Protosets)+len(r.ImportPaths) > 0
}

func (r *Request) frameWorkload() (*frameload.Workload, error) {
	values, err := r.readFiles()
	if err != nil {
		return nil, err
	}
	w := &frameload.Workload{Credential: r.Credential, ExpectBody: []byte(r.ExpectBody)}
	w.Layout, err = layout.Load(r.Layout)
	if err != nil {
		return nil, fmt.Errorf("--layout: %w", err)
	}
	w.Payload, err = values.Parse(r.Body, vary.Plain)
	if err == nil {
		err = frameload.Fits(w.Layout, len(w.Payload.Append(nil, 0)))
	}
	if err != nil {
		return nil, fmt.Errorf("the body: %w", err)
	}
	if r.Credential != "" && !w.Layout.Login.Exists {
		return nil, errors.New("--credential: the layout has no command to log in with; give it requests.login")
	}
	if err := frameload.Fits(w.Layout, len(r.Credential)); err != nil {
		return nil, fmt.Errorf("--credential: %w", err)
	}
	for _, text := range r.ExpectStatus {
		status, err := strconv.ParseUint(strings.TrimSpace(text), 0, 64)
		if err != nil || status > w.Layout.Status.Max() {
			return nil, fmt.Errorf("--expect-status: %q is not a frame's status, which is a number from 0 to %d", text, w.Layout.Status.Max())
		}
		w.Statuses = append(w.Statuses, status)
	}
	return w, nil
}
