package policy

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/config"
	"github.com/fullbore-go/fullbore/internal/policy/compress"
	"github.com/fullbore-go/fullbore/internal/uuid"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// A replacer is route.Table.AppendReplaced for one route.
type replacer func(dst, target []byte, prefix string) []byte

func (c *Chain) addShaping(r *config.Route, replace replacer, restoresTags bool) {
	c.addReplyEdits(r.ResponseHeaders, r.Compress != nil)
	switch {
	case r.Redirect != nil:
		c.add((&redirect{r.Redirect, replace}).answer)
	case r.Respond != nil:
		c.add(fixedReply(r.Respond))
	}
	if r.Compress != nil { // before the edits, which may hide Accept-Encoding from the server
		c.compress = compress.NewPlan(r.Compress)
		c.add(func(p *Passage) Verdict {
			p.offer = c.compress.Negotiate(p.head)
			return Verdict{}
		})
	}
	if restoresTags {
		c.add(func(p *Passage) Verdict {
			compress.RestoreTags(p.head)
			return Verdict{}
		})
	}
	if len(r.RequestHeaders.Set) > 0 || len(r.RequestHeaders.Remove) > 0 {
		c.addEdits(r.RequestHeaders)
	}
	if r.Rewrite.Prefix != "" {
		c.add(rewritePrefix(r.Rewrite.Prefix, replace))
	}
	if host := []byte(r.Rewrite.Host); len(host) > 0 {
		c.add(func(p *Passage) Verdict {
			p.head.Authority = host
			return Verdict{}
		})
	}
}

func editedNames(edits config.HeaderEdits) []string {
	return append(sortedNames(edits.Set), edits.Remove...)
}

func (c *Chain) addEdits(edits config.HeaderEdits) {
	set, removed := newFields(edits.Set), newNameSet(editedNames(edits)...)
	c.notInTrailers.add(removed.names...)
	c.add(func(p *Passage) Verdict {
		p.head.Fields = append(removed.removeFrom(p.head.Fields), set...)
		return Verdict{}
	})
}

// rewritePrefix refuses a path that a server could follow out of the new prefix.
func rewritePrefix(prefix string, replace replacer) step {
	return func(p *Passage) Verdict {
		if !bytes.HasPrefix(p.head.Target, []byte{'/'}) {
			return Verdict{}
		}
		if p.local.paths.Climbs(p.head.Target) {
			return Verdict{Cause: message.BadRequest}
		}
		start := len(p.text)
		p.text = replace(p.text, p.head.Target, prefix)
		p.head.Target = p.keep(start)
		return Verdict{}
	}
}

const (
	requestIDName = "X-Request-Id"
	maxRequestID  = 128
)

var (
	requestIDField = message.NewField(requestIDName, "")
	requestIDNames = newNameSet(requestIDName)
)

func (c *Chain) addRequestID() {
	c.notInTrailers.add(requestIDName)
	c.notInReply.add(requestIDName)
	c.add(giveRequestID)
}

// giveRequestID keeps an id that came with the request, if it is safe to put in a log.
func giveRequestID(p *Passage) Verdict {
	h := p.head
	if f, _ := sole(h.Fields, requestIDName); f != nil && isRequestID(f.Value) {
		p.id = p.copyOf(f.Value)
	} else {
		start := len(p.text)
		p.text = uuid.Append(p.text, rand.Uint64(), rand.Uint64())
		p.id = p.keep(start)
		h.Fields = append(requestIDNames.removeFrom(h.Fields), requestIDField.With(p.id))
	}
	p.tell(requestIDField.With(p.id))
	return Verdict{}
}

func isRequestID(id []byte) bool {
	return len(id) > 0 && len(id) <= maxRequestID && !slices.ContainsFunc(id, func(c byte) bool {
		return !message.IsAlphanumeric(c) && strings.IndexByte("-_.:=+/@|", c) < 0
	})
}
