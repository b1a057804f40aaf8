package respond

import (
	"bytes"
	"strconv"
	"strings"
	"unsafe"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
	"github.com/fullbore-go/fullbore/internal/gateway/variable"
)

// A redirect always names a whole URL: browsers read a bare path such as //a or /\a as another host.
type redirect struct {
	status, port int
	scheme       string // empty for the request's
	// Each of these is nil unless it is configured.
	host         *variable.Host
	path, prefix *variable.Target
	// keepsPort says that host is built on the request's own, as www.{{host}} is, and so is served on the same port.
	keepsPort bool

	rule      *route.Table
	paths     route.Scratch
	newPrefix []byte // only during compose
}

func newRedirect(settings *config.Redirect, rule *route.Table) *redirect {
	r := &redirect{status: settings.Status, port: settings.Port, rule: rule}
	if !variable.In(settings.Scheme) {
		r.scheme = settings.Scheme
	}
	if settings.Host != "" {
		r.host = variable.NewHost(settings.Host, rule)
		r.keepsPort = settings.Scheme == "" && strings.HasSuffix(settings.Host, "{{host}}")
	}
	if settings.Path != "" {
		r.path = variable.NewRedirectTarget(settings.Path, rule)
	}
	if settings.Prefix != "" {
		r.prefix = variable.NewRedirectTarget(settings.Prefix, rule)
	}
	return r
}

func (r *redirect) compose(request *backend.Request, h *message.Head) message.Cause {
	asked := variable.Request{Head: request.Head, Client: request.Client, Paths: &r.paths}
	if !bytes.HasPrefix(asked.Head.Target, []byte{'/'}) {
		return message.BadRequest
	}
	start := len(request.Text)
	text, originFits := r.appendOrigin(request.Text, asked)
	text, targetFits := r.appendTarget(text, asked)
	request.Text = text
	if !originFits || !targetFits {
		return message.BadRequest
	}
	h.Status, h.Length = r.status, 0
	h.Fields = append(h.Fields, location.With(text[start:]))
	return message.Finished
}

func (r *redirect) appendOrigin(dst []byte, asked variable.Request) (longer []byte, ok bool) {
	scheme, usualPort := r.scheme, 80
	if scheme == "" {
		scheme = asked.Head.ForwardedScheme()
	}
	if scheme == "https" {
		usualPort = 443
	}
	dst = append(append(dst, scheme...), "://"...)
	start := len(dst)
	if r.host != nil {
		dst, ok = r.host.Append(dst, asked)
	} else {
		dst = append(dst, asked.Head.Authority...)
		ok = len(dst) > start
	}
	if r.keepsPort {
		authority := asked.Head.Authority
		dst = append(dst, authority[len(variable.WithoutPort(authority)):]...)
	}
	if r.port != 0 || r.scheme != "" {
		dst = dst[:start+len(variable.WithoutPort(dst[start:]))]
	}
	if r.port != 0 && r.port != usualPort {
		dst = strconv.AppendInt(append(dst, ':'), int64(r.port), 10)
	}
	return dst, ok
}

func (r *redirect) appendTarget(dst []byte, asked variable.Request) (longer []byte, ok bool) {
	switch {
	case r.path != nil:
		return r.path.Append(dst, asked)
	case r.prefix != nil:
		r.newPrefix, ok = r.prefix.AppendPath(r.newPrefix[:0], asked)
		prefix := unsafe.String(unsafe.SliceData(r.newPrefix), len(r.newPrefix)) // nothing keeps the string
		return r.rule.AppendReplaced(dst, 0, asked.Head.Target, prefix), ok
	}
	return append(dst, asked.Head.Target...), true
}
