package policy

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/config"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

var (
	plainText = message.NewField("Content-Type", "text/plain; charset=utf-8")
	location  = message.NewField("Location", "")
)

func fixedReply(settings *config.Response) step {
	body := []byte(settings.Body)
	return func(p *Passage) Verdict {
		h := p.local.newReply(settings.Status, len(body))
		if len(body) > 0 {
			h.Fields = append(h.Fields, plainText)
		} else if h.Status == http.StatusNotModified {
			h.Length = message.UnknownLength
		}
		return Verdict{Reply: h, Body: body}
	}
}

// A redirect always names a whole URL: browsers read a bare path such as //a or /\a as another host.
type redirect struct {
	*config.Redirect
	replace replacer
}

func (r *redirect) answer(p *Passage) Verdict {
	request := p.head
	if len(request.Authority) == 0 && r.Host == "" || !bytes.HasPrefix(request.Target, []byte{'/'}) {
		return Verdict{Cause: message.BadRequest}
	}
	start := len(p.text)
	p.text = r.appendTarget(r.appendOrigin(p.text, request), request.Target)
	h := p.local.newReply(r.Status, 0)
	h.Fields = append(h.Fields, location.With(p.keep(start)))
	return Verdict{Reply: h}
}

func (r *redirect) appendOrigin(dst []byte, request *message.Head) []byte {
	scheme, usualPort := r.Scheme, 80
	if scheme == "" {
		scheme = schemeOf(request)
	}
	if scheme == "https" {
		usualPort = 443
	}
	dst = append(append(dst, scheme...), "://"...)
	host := request.Authority
	if colon := bytes.LastIndexByte(host, ':'); colon > bytes.LastIndexByte(host, ']') && (r.Port != 0 || r.Scheme != "") {
		host = host[:colon]
	}
	if r.Host != "" {
		dst = append(dst, r.Host...)
	} else {
		dst = append(dst, host...)
	}
	if r.Port != 0 && r.Port != usualPort {
		dst = strconv.AppendInt(append(dst, ':'), int64(r.Port), 10)
	}
	return dst
}

// schemeOf is what the client used, which a trusted proxy may have had to say.
func schemeOf(request *message.Head) string {
	if f := message.Find(request.Fields, message.XForwardedProto); f != nil {
		first, _, _ := bytes.Cut(f.Value, []byte{','})
		first = message.TrimSpace(first)
		if message.EqualFold(first, "https") || message.EqualFold(first, "wss") {
			return "https"
		}
	}
	return "http"
}

func (r *redirect) appendTarget(dst, target []byte) []byte {
	switch {
	case r.Prefix != "":
		return r.replace(dst, target, r.Prefix)
	case r.Path == "":
		return append(dst, target...)
	}
	dst = append(dst, r.Path...)
	if query := bytes.IndexByte(target, '?'); query >= 0 && !strings.Contains(r.Path, "?") {
		dst = append(dst, target[query:]...)
	}
	return dst
}
