package loadtest

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/input/pemfile"
	"github.com/fullbore-go/fullbore/internal/input/table"
	"github.com/fullbore-go/fullbore/internal/load/grpcschema"
	"github.com/fullbore-go/fullbore/internal/load/httpload"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/load/targets"
	"github.com/fullbore-go/fullbore/internal/output/exit"
)

var errNoStreams = errors.New("HTTP/1.1 carries one request at a time on a connection; raise -c, or use HTTP/2 with h2c:// or --http2")

// A Request is what to send and what to expect, as the flags give it.
type Request struct {
	Method         string
	Headers        []string
	Body, BodyFile string
	Targets, CSV   string
	TargetsFormat  targets.Format
	CSVFormat      table.Format
	Literal        bool

	ExpectStatus []string
	ExpectBody   string

	HTTP2, Insecure   bool
	LegacyTLS         bool
	CACert, Cert, Key string

	Protos, ImportPaths, Protosets []string

	Layout, Credential string
}

// Subject reads the request's files, and any schema from the server. With Targets, url is optional,
// and is the base of those that are only a path. Wrong input is marked for package exit.
func (r Request) Subject(ctx context.Context, url string) (*Subject, error) {
	subject, err := r.subject(ctx, url)
	if errors.Is(err, grpcschema.ErrUnreachable) || ctx.Err() != nil {
		return subject, err
	}
	return subject, exit.BadInput(err)
}

// subject picks the protocol by the URL's scheme.
func (r *Request) subject(ctx context.Context, url string) (*Subject, error) {
	server, err := parseURL(url, nil)
	switch {
	case err == nil && server.Protocol == endpoint.Frame:
		return r.frameSubject(ctx, server)
	case err != nil && strings.HasPrefix(url, "frame"):
		return nil, err
	case r.Layout != "" || r.Credential != "":
		return nil, errors.New("--layout and --credential are for framed TCP; start the URL with frame:// or frames://")
	}
	return r.httpSubject(ctx, url)
}

func (r *Request) httpSubject(ctx context.Context, url string) (*Subject, error) {
	options := httpload.Options{HTTP2: r.HTTP2, Expect: httpload.Expectation{Body: []byte(r.ExpectBody)}}
	err := r.readHeadersAndBody()
	if err != nil {
		return nil, err
	}
	options.TLS, err = r.TLSConfig()
	if err != nil {
		return nil, err
	}
	specs, err := r.specs(url)
	if err != nil {
		return nil, err
	}
	values, err := r.readValues(specs)
	if err != nil {
		return nil, err
	}
	if err := r.expectStatuses(&options.Expect, specs); err != nil {
		return nil, err
	}
	schemas := &schemas{request: r, tls: options.TLS, specs: specs, found: map[string]foundSchema{}}
	compiler := httpload.NewCompiler(values)
	requests := make([]*httpload.Request, len(specs))
	for i, spec := range specs {
		err = schemas.bind(ctx, &spec.Spec)
		if err == nil {
			requests[i], err = compiler.Compile(spec.Spec)
		}
		if err != nil {
			return nil, fmt.Errorf("%s%w", spec.errorPrefix, err)
		}
	}
	workload := httpload.New(requests, options)
	workload.Resolve(ctx)
	subject := &Subject{Protocol: workload, About: r.about(url, requests[0], workload)}
	if !workload.Multiplexed() {
		subject.NoStreams = errNoStreams
	}
	subject.Explain = func(run *result.Run) error { return schemas.explain(ctx, run) }
	return subject, nil
}

func (r *Request) about(url string, first *httpload.Request, workload *httpload.Workload) result.Settings {
	about := result.Settings{Target: r.Targets, Protocol: strings.Join(workload.Protocols(), ", "), Headers: r.Headers, BodyBytes: len(r.Body)}
	if r.Targets == "" {
		about.Target = spacedPlaceholders(first.Endpoint.String())
		if first.Endpoint.Protocol != endpoint.GRPC {
			about.Method = first.Method()
		}
	} else if url != "" {
		about.Target += " at " + result.RedactURL(url)
	}
	return about
}

// spacedPlaceholders shows placeholders as they were typed.
func spacedPlaceholders(url string) string {
	parts := strings.Split(url, "{{")
	for i := 1; i < len(parts); i++ {
		if name, rest, closed := strings.Cut(parts[i], "}}"); closed {
			parts[i] = strings.ReplaceAll(name, "%20", " ") + "}}" + rest
		}
	}
	return strings.Join(parts, "{{")
}

// TLSConfig reads the files of the TLS flags.
func (r *Request) TLSConfig() (*tls.Config, error) {
	if r.Key != "" && r.Cert == "" {
		return nil, errors.New("--key needs --cert")
	}
	settings, err := pemfile.ClientTLS(pemfile.Client{CA: r.CACert, Cert: r.Cert, Key: cmp.Or(r.Key, r.Cert), InsecureSkipVerify: r.Insecure, Legacy: r.LegacyTLS})
	if err != nil {
		return nil, fmt.Errorf("--cacert, --cert or --key: %w", err)
	}
	return settings, nil
}

func (r *Request) expectStatuses(expect *httpload.Expectation, specs []spec) error {
	onlyGRPC := !slices.ContainsFunc(specs, func(s spec) bool { return s.Endpoint.Protocol != endpoint.GRPC })
	for _, status := range r.ExpectStatus {
		err := expect.Allow(status, onlyGRPC)
		if err != nil && !onlyGRPC && slices.ContainsFunc(specs, spec.isGRPC) {
			err = expect.Allow(status, true)
		}
		if err != nil {
			return fmt.Errorf("--expect-status: %w", err)
		}
	}
	return nil
}
