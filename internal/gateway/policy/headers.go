package policy

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/uuid"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

// replacedNames lists the headers whose present lines go.
func replacedNames(edits config.HeaderEdits) []string {
	return append(sortedNames(edits.Set), edits.Remove...)
}

func editedNames(edits config.HeaderEdits) []string {
	return slices.AppendSeq(replacedNames(edits), maps.Keys(edits.Add))
}

func writtenFields(edits config.HeaderEdits) []message.Field {
	return append(newFields(edits.Set), newFields(edits.Add)...)
}

func (c *Chain) addEdits(edits config.HeaderEdits) {
	set, removed := newFields(edits.Set), newNameSet(editedNames(edits)...)
	c.notInTrailers.add(removed.names...)
	c.add(func(p *RequestContext) Verdict {
		p.head.Fields = append(removed.removeFrom(p.head.Fields), set...)
		return Verdict{}
	})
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
func giveRequestID(p *RequestContext) Verdict {
	h := p.head
	if f, _ := onlyField(h.Fields, requestIDName); f != nil && isRequestID(f.Value) {
		p.id = p.copyOf(f.Value)
	} else {
		start := len(p.text)
		p.text = uuid.Append(p.text, rand.Uint64(), rand.Uint64())
		p.id = p.keep(start)
		h.Fields = append(requestIDNames.removeFrom(h.Fields), requestIDField.With(p.id))
	}
	p.addResponseHeader(requestIDField.With(p.id))
	return Verdict{}
}

func isRequestID(id []byte) bool {
	return len(id) > 0 && len(id) <= maxRequestID && !slices.ContainsFunc(id, func(c byte) bool {
		return !message.IsAlphanumeric(c) && strings.IndexByte("-_.:=+/@|", c) < 0
	})
}
