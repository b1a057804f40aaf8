package loadtest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/input/headerline"
	"github.com/fullbore-go/fullbore/internal/load/grpcschema"
	"github.com/fullbore-go/fullbore/internal/load/httpload"
	"github.com/fullbore-go/fullbore/internal/load/targets"
)

// A spec is a request, with its file and line as a prefix for errors.
type spec struct {
	httpload.Spec
	errorPrefix string
}

func (s spec) isGRPC() bool { return s.Endpoint.Protocol == endpoint.GRPC }

func (r *Request) specs(url string) ([]spec, error) {
	if r.Targets == "" && url == "" {
		return nil, errors.New("give a URL to load, such as http://localhost:8080/, or a file of them with --targets")
	}
	list := []targets.Target{{URL: url}}
	var base *endpoint.Endpoint
	if r.Targets != "" {
		var err error
		list, err = targets.Read(r.Targets, r.TargetsFormat)
		if err != nil {
			return nil, fmt.Errorf("--targets: %w", err)
		}
		if url != "" {
			parsed, err := parseURL(url, nil)
			if err != nil {
				return nil, err
			}
			base = &parsed
		}
	}
	specs, usesBase := make([]spec, len(list)), false
	for i, target := range list {
		if r.Targets != "" {
			specs[i].errorPrefix = fmt.Sprintf("%s:%d: ", r.Targets, target.Line)
		}
		if err := r.fill(&specs[i].Spec, target, base); err != nil {
			return nil, fmt.Errorf("%s%w", specs[i].errorPrefix, err)
		}
		usesBase = usesBase || strings.HasPrefix(target.URL, "/")
	}
	if base != nil && !usesBase {
		return nil, fmt.Errorf("a URL beside --targets is the base for those that are only a path, and every one in %s has its own host", r.Targets)
	}
	if len(r.Protos)+len(r.Protosets)+len(r.ImportPaths) > 0 && !slices.ContainsFunc(specs, spec.isGRPC) {
		return nil, errors.New("--proto, --protoset and -I are for gRPC; start the URL with grpc:// or grpcs://")
	}
	return specs, nil
}

// fill takes from the flags whatever a target does not say itself.
func (r *Request) fill(s *httpload.Spec, target targets.Target, base *endpoint.Endpoint) (err error) {
	s.Method = cmp.Or(target.Method, r.Method)
	s.Body = cmp.Or(target.Body, r.Body)
	s.Weight = target.Weight
	for _, line := range r.Headers {
		if !slices.ContainsFunc(target.Headers, func(own string) bool { return httpload.SameHeader(own, line) }) {
			s.Headers = append(s.Headers, line)
		}
	}
	s.Headers = append(s.Headers, target.Headers...)
	s.Endpoint, err = parseURL(target.URL, base)
	if err != nil {
		return err
	}
	e := &s.Endpoint
	switch {
	case e.Protocol == endpoint.GRPC:
		service, method, err := grpcschema.SplitPath(e.Target)
		e.Target = "/" + service + "/" + method
		return cmp.Or(err, checkForHTTP2(s.Headers))
	case e.Protocol != endpoint.HTTP && e.Protocol != endpoint.H2C:
		return fmt.Errorf("%s:// cannot be loaded with HTTP requests", e.Scheme())
	case e.Protocol == endpoint.HTTP && r.HTTP2 && !e.TLS:
		return errors.New("--http2 is for https://; for HTTP/2 without TLS, start the URL with h2c://")
	case e.Protocol == endpoint.H2C || r.HTTP2:
		return checkForHTTP2(s.Headers)
	}
	return nil
}

// checkForHTTP2 refuses the headers that make an HTTP/2 request malformed (RFC 9113 §8.2.2). The compiler
// handles the other connection-specific headers.
func checkForHTTP2(headers []string) error {
	for _, line := range headers {
		if f, _ := headerline.Parse(line); f.Kind == message.KeepAlive || f.Kind == message.ProxyConnection {
			return fmt.Errorf("header %q: HTTP/2 forbids it, and keeps its connections alive anyway; leave it out", f.Name)
		}
	}
	return nil
}

func parseURL(url string, base *endpoint.Endpoint) (endpoint.Endpoint, error) {
	if strings.HasPrefix(url, "/") {
		if base == nil {
			return endpoint.Endpoint{}, errors.New("a path alone names no server; give the command a URL such as http://localhost:8080")
		}
		joined := *base
		prefix, _, _ := strings.Cut(base.Target, "?")
		path, err := endpoint.Parse("http://host" + url)
		joined.Target = strings.TrimSuffix(prefix, "/") + path.Target
		return joined, err
	}
	if strings.HasPrefix(url, ":") && !strings.HasPrefix(url, "://") {
		url = "localhost" + url
	}
	e, err := endpoint.ParseLenient(url)
	if err != nil && strings.Contains(err.Error(), "{{") {
		err = fmt.Errorf("%w; a placeholder may stand only after the / that ends the host", err)
	}
	if err != nil {
		err = fmt.Errorf("the URL: %w", err)
	}
	return e, err
}
