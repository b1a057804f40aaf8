package simulation

import (
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/input/units"
)

const (
	kibibyte     units.Size = 1 << 10
	editionField            = "x-edition"
)

var (
	everyone = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}
	// cacheStatuses are the parts of Cache-Status that the seeds are meant to reach.
	cacheStatuses = []string{"hit", "ttl=-", "collapsed", "stored", "vary-miss", "fwd-status=304", "stale-if-error", "private", "large", "purged"}
)

// A visit is one client's call to a resource, on a connection of its own.
type visit struct {
	*cacheWorld
	call        *call
	resource    *resource
	user        int
	first, last int  // of its range
	changes     bool // it makes a new edition, and has the cache drop the old
	// edition is the one that it made, or else the oldest that it may get.
	edition     int
	asked       bool
	cacheStatus string
}

func (v *visit) begin() {
	target := &conn.Target{Address: loop.Address{TCP: gatewayAddress}, Protocol: oneOf(v.world, conn.HTTP1, conn.HTTP2)}
	v.local.Dial(target, time.Minute, v)
}

func (v *visit) Gone(conn.Client, message.Fault) {
	if !v.asked {
		v.conclude(v.call)
	}
}

func (v *visit) Vacant(connection conn.Client) {
	if v.asked {
		return
	}
	v.asked = true
	c, r := v.call, v.resource
	v.edition = r.purged
	if v.changes {
		r.edition++
		v.edition = r.edition
	}
	v.note("call %d begins: %s of resource %d, edition %d, %v", c.id, c.method, r.id, v.edition, c.header)
	q := &visitor{visit: v}
	q.init(v.world, c, &c.request, nil)
	q.onEnd = func() { c.whole = true }
	q.onOver = func() {
		if c.encoding != "" && q.in != nil {
			v.checkEncoded(c, q.encoded)
		}
		v.conclude(c)
		v.after(0, connection.Retire)
	}
	q.other = connection.Open(q)
	q.resetAfter(c.giveUp, message.ClientGone)
	h := c.head()
	h.Target = []byte(r.target())
	q.sendHead(h)
}

func (v *visit) outcomes() (outcomes []string) {
	c := v.call
	for _, part := range cacheStatuses {
		if c.whole && strings.Contains(v.cacheStatus, part) {
			outcomes = append(outcomes, part)
		}
	}
	for outcome, happened := range map[string]bool{
		strconv.Itoa(c.status): c.whole, "cut": c.status == http.StatusOK && !c.whole,
		"compressed": c.whole && c.encoding != "", "after a purge": c.whole && !v.changes && v.edition > 0,
	} {
		if happened {
			outcomes = append(outcomes, outcome)
		}
	}
	return outcomes
}

// A visitor is a client's end of a visit.
type visitor struct {
	party
	visit   *visit
	encoded []byte
}

func (q *visitor) Head(h *message.Head, end bool) {
	if !q.expect("Head") || h.Interim() {
		return
	}
	v, c := q.visit, q.call
	c.status = h.Status
	c.proxyStatus = fieldValue(h.Fields, "proxy-status")
	v.cacheStatus = fieldValue(h.Fields, "cache-status")
	q.note("call %d gets %d, edition %s: %s", c.id, h.Status, fieldValue(h.Fields, editionField), v.cacheStatus)
	switch {
	case c.proxyStatus != "", h.Status == http.StatusServiceUnavailable:
	case v.changes:
		v.resource.purged = max(v.resource.purged, v.edition)
	default:
		q.checkHead(h)
	}
	if end {
		q.Data(nil, true)
	}
}

// checkHead also says what the body must be.
func (q *visitor) checkHead(h *message.Head) {
	v, c, r := q.visit, q.call, q.visit.resource
	edition, err := strconv.Atoi(fieldValue(h.Fields, editionField))
	if err != nil || edition < v.edition {
		q.failf("call %d got edition %d, and began after %d was purged in: %v", c.id, edition, v.edition, err)
	}
	own := strconv.Itoa(c.id)
	if cookie := fieldValue(h.Fields, "set-cookie"); cookie != "" && cookie != own {
		q.failf("call %d got the cookie of call %s", c.id, cookie)
	}
	if label := fieldValue(h.Fields, callField); r.cacheControl == "private" && label != own {
		q.failf("call %d got the private response of call %s", c.id, label)
	}
	c.encoding = fieldValue(h.Fields, "content-encoding")
	if c.encoding != "" && c.encoding != c.header["accept-encoding"] {
		q.failf("call %d got %s, which it did not accept", c.id, c.encoding)
	}
	c.reply.content = r.content(edition, v.user)
	switch {
	case h.Status == http.StatusNotModified && (c.header["if-none-match"] == "" || edition != 0):
		q.failf("call %d got a 304 for an edition that it lacks", c.id)
	case h.Status == http.StatusNotModified, c.method == "HEAD":
		return
	case h.Status == http.StatusPartialContent:
		c.reply.content = c.reply.content[v.first : v.last+1]
	}
	q.in = &c.reply
	if c.encoding != "" {
		q.collect = func(piece []byte) { q.encoded = append(q.encoded, piece...) }
	}
}

// A cacheOrigin serves the resources, in the manner of the call whose request reaches it.
type cacheOrigin struct {
	*server
	cached *cacheWorld
}

func (o cacheOrigin) Open(client conn.Stream, _ *conn.Peer) conn.Stream {
	return &edition{party: party{world: o.world, other: client}, cached: o.cached}
}

// An edition is the origin's end of a visit. Its content is that of the moment when the request came.
type edition struct {
	party
	cached *cacheWorld
}

func (e *edition) Head(request *message.Head, _ bool) {
	id, _ := strconv.Atoi(fieldValue(request.Fields, callField))
	v := e.cached.visits[id]
	c, r := v.call, v.resource
	e.process(c)
	c.serving++
	out := c.reply
	out.content = r.content(r.edition, v.user)
	h := r.head()
	switch {
	case v.changes:
		out = body{}
	case c.flaky:
		h = &message.Head{Status: http.StatusServiceUnavailable}
	case r.hasTag && strings.Contains(fieldValue(request.Fields, "if-none-match"), fieldValue(h.Fields, "etag")):
		h.Status = http.StatusNotModified
		out = body{}
	case r.cacheControl == "max-age=1000":
		h.Fields = append(h.Fields, message.NewField("cache-control", "public"), message.NewField("set-cookie", strconv.Itoa(id)))
	}
	if request.IsHEAD() {
		out = body{}
	}
	e.init(e.world, c, &out, nil)
	e.onEnd = func() {}
	e.onOver = func() { c.serving-- }
	e.resetAfter(c.breakOff, message.Internal)
	if c.hints {
		e.other.Head(&message.Head{Status: http.StatusEarlyHints, Length: message.UnknownLength}, false)
	}
	e.Data(nil, true)
	e.after(c.delay, func() {
		if !c.never && !e.over && e.sendHead(h) {
			e.sender.Set(out.pause)
		}
	})
}

func (r *resource) head() *message.Head {
	h := &message.Head{Status: http.StatusOK}
	add := func(name, value string) { h.Fields = append(h.Fields, message.NewField(name, value)) }
	add("content-type", "text/plain")
	add("cache-control", r.cacheControl)
	add("surrogate-key", strconv.Itoa(r.id))
	add(editionField, strconv.Itoa(r.edition))
	if r.hasTag {
		add("etag", fmt.Sprintf(`"%d"`, r.edition))
	}
	if r.byUser {
		add("vary", userField)
	}
	return h
}
