package policy

import (
	"net/http"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/compress"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
	"github.com/fullbore-go/fullbore/internal/gateway/variable"
)

// responseEdits are what response_headers does to one class of responses.
type responseEdits struct {
	removed nameSet
	set     []message.Field
	varying []int // indexes of the Chain's variableHeaders
	private bool  // the reply is kept out of shared caches
}

// newResponseEdits leaves out each edit for which skip is true. A removal has no value.
func newResponseEdits(edits config.HeaderEdits, skip func(f message.Field, isRemoval bool) bool) (e responseEdits) {
	variables := 0
	for i, f := range writtenFields(edits) {
		varies := variable.In(string(f.Value))
		if varies {
			variables++
		}
		if skip(f, false) {
			continue
		}
		if varies {
			e.varying = append(e.varying, variables-1)
		} else {
			e.set = append(e.set, f)
		}
		if i < len(edits.Set) {
			e.removed.add(string(f.Name))
		}
	}
	for _, name := range edits.Remove {
		if !skip(message.NewField(name, ""), true) {
			e.removed.add(name)
		}
	}
	return e
}

// addResponseEdits gives the edits the last word, with two exceptions. They cannot make a cache keep an
// error. And what the gateway's own policies make a response vary by stays, or a cache would serve it to
// the wrong client.
func (c *Chain) addResponseEdits(edits config.HeaderEdits, compresses bool) {
	c.onSuccess = newResponseEdits(edits, func(message.Field, bool) bool { return false })
	c.onError = newResponseEdits(edits, func(f message.Field, isRemoval bool) bool { return !isRemoval && allowsCaching(f) })
	c.onFailure = newResponseEdits(edits, func(f message.Field, _ bool) bool { return steersCaches(f) })
	c.onError.private = slices.ContainsFunc(c.onSuccess.set, func(f message.Field) bool {
		return isCacheControl(f) && allowsCaching(f) && hasDirective(f, "private")
	})
	for _, name := range replacedNames(edits) {
		if !message.Alike(compress.Vary.Name, name) {
			c.notFromSteps.add(name)
		}
	}
	if compresses && c.onSuccess.removed.has(compress.Vary.Name) {
		for _, e := range []*responseEdits{&c.onSuccess, &c.onError, &c.onFailure} {
			e.set = append(e.set, compress.Vary)
		}
	}
}

// isEmpty reports whether responses stay as they are.
func (e *responseEdits) isEmpty() bool { return len(e.removed.names)+len(e.set)+len(e.varying) == 0 }

// addResponseVariables adds a step that reads them from the request, which is gone by the time of its response.
// rule is the table of the route alone, or nil if the route has no variables.
func (c *Chain) addResponseVariables(edits config.HeaderEdits, rule *route.Table) {
	if rule == nil {
		return
	}
	_, varying := splitByVariables(writtenFields(edits), rule)
	if len(varying) == 0 {
		return
	}
	c.add(func(p *RequestContext) Verdict {
		p.expanded, p.text = varying.expand(p.expanded[:0], p.text, p.variables(p.head))
		return Verdict{}
	})
}

func (p *RequestContext) variables(h *message.Head) variable.Request {
	return variable.Request{Head: h, Client: p.client, Paths: &p.local.paths}
}

// EditResponse changes the head of a final response. failed says that it is the gateway's own refusal or failure.
func (p *RequestContext) EditResponse(h *message.Head, failed bool) {
	c := p.chain
	edits := &c.onSuccess
	switch {
	case failed:
		edits = &c.onFailure
	case h.Status >= http.StatusBadRequest:
		edits = &c.onError
	}
	c.locations.rewrite(h.Fields)
	p.responseHeaders = c.notFromSteps.removeFrom(p.responseHeaders)
	h.Fields = edits.removed.removeFrom(c.notInReply.removeFrom(h.Fields))
	h.Fields = append(append(h.Fields, p.responseHeaders...), edits.set...)
	for _, i := range edits.varying {
		h.Fields = appendUnlessEmpty(h.Fields, p.expanded[i])
	}
	// The server chose its Cache-Control without knowing of a cookie from the auth service.
	if !failed && (edits.private || message.Named(p.responseHeaders, "Set-Cookie") != nil) {
		p.makePrivate(h)
	}
}
