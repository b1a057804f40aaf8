package policy

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

var (
	allowOrigin      = message.NewField("Access-Control-Allow-Origin", "*")
	allowCredentials = message.NewField("Access-Control-Allow-Credentials", "true")
	allowMethods     = message.NewField("Access-Control-Allow-Methods", "")
	allowHeaders     = message.NewField("Access-Control-Allow-Headers", "")
	exposeHeaders    = message.NewField("Access-Control-Expose-Headers", "")
	preflightAge     = message.NewField("Access-Control-Max-Age", "")
	varyOrigin       = message.NewField("Vary", "Origin")
	varyPreflight    = message.NewField("Vary", "Access-Control-Request-Method, Access-Control-Request-Headers")
)

// cors follows the CORS protocol of the Fetch standard.
type cors struct {
	anyOrigin        bool
	origins          map[string]bool
	wildcards        []originPattern
	methods, headers []byte          // nil for whatever is asked
	grant            []message.Field // what an allowed origin is told, besides that it is
	age              message.Field
}

// An originPattern is "https://" and ".example.com", with a subdomain between them.
type originPattern struct{ scheme, parent string }

// addCORS makes the route's word the only one, since a browser refuses a response that has two.
func (c *Chain) addCORS(settings *config.CORS) *cors {
	s := &cors{origins: map[string]bool{}, anyOrigin: slices.Contains(settings.Origins, "*")}
	for _, origin := range settings.Origins {
		if scheme, parent, wildcard := strings.Cut(strings.ToLower(origin), "*"); wildcard {
			s.wildcards = append(s.wildcards, originPattern{scheme, parent})
		} else {
			s.origins[scheme] = true
		}
	}
	s.methods, s.headers = bytes.ToUpper(joinNames(settings.Methods)), joinNames(settings.Headers)
	s.age = preflightAge.With(strconv.AppendInt(nil, int64(settings.MaxAge.Seconds()), 10))
	if settings.Credentials {
		s.grant = append(s.grant, allowCredentials)
	}
	if len(settings.ExposeHeaders) > 0 {
		s.grant = append(s.grant, message.NewField(string(exposeHeaders.Name), strings.Join(settings.ExposeHeaders, ", ")))
	}
	for _, f := range []message.Field{allowOrigin, allowCredentials, allowMethods, allowHeaders, exposeHeaders, preflightAge} {
		c.notInReply.add(string(f.Name))
	}
	c.add(s.note)
	return s
}

// joinNames is empty for "*", which browsers take literally when there are credentials.
func joinNames(names []string) []byte {
	if slices.Contains(names, "*") {
		return nil
	}
	return []byte(strings.Join(names, ", "))
}

func (s *cors) allows(origin []byte) bool {
	return s.anyOrigin || s.origins[string(origin)] || slices.ContainsFunc(s.wildcards, func(w originPattern) bool {
		start, end := len(w.scheme), len(origin)-len(w.parent)
		return start < end && string(origin[:start]) == w.scheme && string(origin[end:]) == w.parent &&
			message.IsAuthority(origin[start:])
	})
}

// note decides what the response will say, even if that is a refusal: a script should see its 401.
func (s *cors) note(p *RequestContext) Verdict {
	if s.anyOrigin { // the same for all, so caches need no Vary
		p.responseHeaders = append(append(p.responseHeaders, allowOrigin), s.grant...)
		return Verdict{}
	}
	p.addResponseHeader(varyOrigin)
	if origin, _ := onlyField(p.head.Fields, "origin"); origin != nil && s.allows(origin.Value) {
		p.responseHeaders = append(append(p.responseHeaders, allowOrigin.With(p.copyOf(origin.Value))), s.grant...)
	}
	return Verdict{}
}

// preflight lists what is allowed, and leaves it to the browser to compare that with what it wants.
func (s *cors) preflight(p *RequestContext) Verdict {
	if string(p.head.Method) != http.MethodOptions {
		return Verdict{}
	}
	origin, method := message.Named(p.head.Fields, "origin"), message.Named(p.head.Fields, "access-control-request-method")
	if origin == nil || method == nil {
		return Verdict{}
	}
	if !s.allows(origin.Value) {
		return Verdict{Cause: message.Forbidden, Err: errOrigin}
	}
	methods, headers := s.methods, s.headers
	if len(methods) == 0 {
		methods = p.copyOf(method.Value)
	}
	if asked := message.Named(p.head.Fields, "access-control-request-headers"); asked != nil && len(headers) == 0 {
		headers = p.copyOf(asked.Value)
	}
	p.responseHeaders = append(p.responseHeaders, varyPreflight, s.age, allowMethods.With(methods))
	if len(headers) > 0 {
		p.addResponseHeader(allowHeaders.With(headers))
	}
	return Verdict{Response: p.local.newResponse(http.StatusNoContent, 0)}
}
