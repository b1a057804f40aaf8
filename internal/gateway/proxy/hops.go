package proxy

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A request may come back on purpose, as from a cache or a server that calls another route. Past
// these counts it is going in circles.
const (
	maxPasses   = 5  // through this process
	maxGateways = 20 // through any fullbore, since a loop may lead through many replicas
)

var (
	viaProduct = []byte(" fullbore-")
	// viaName is this process's pseudonym (RFC 9110 §7.6.3), with the space before it.
	viaName = fmt.Appendf(nil, "%s%06x", viaProduct, rand.N(1<<24))
	// viaFields holds this hop's entry for each version that a request can arrive in.
	viaFields = [...]message.Field{
		message.HTTP10: message.NewField("Via", "1.0"+string(viaName)),
		message.HTTP11: message.NewField("Via", "1.1"+string(viaName)),
		message.HTTP2:  message.NewField("Via", "2"+string(viaName)),
	}
)

// looped reports whether the request is going in circles. It reads the Via that setForwardingFields
// has just put last, which counts this pass too.
func looped(h *message.Head) bool {
	via := h.Fields[len(h.Fields)-1].Value
	return len(via) > maxPasses*len(viaName) &&
		(bytes.Count(via, viaName) > maxPasses || bytes.Count(via, viaProduct) > maxGateways)
}

// countHop obeys Max-Forwards (RFC 9110 §7.6.2), and reports whether the request goes on.
func (x *exchange) countHop() bool {
	h := &x.head
	if string(h.Method) != http.MethodOptions && string(h.Method) != http.MethodTrace {
		return true
	}
	f := message.Find(h.Fields, message.MaxForwards)
	if f == nil {
		return true
	}
	switch left, ok := message.ParseDecimal(f.Value); {
	case !ok:
	case left > 0:
		f.Value = strconv.AppendInt(nil, left-1, 10) // the old value may be a route's, which all loops share
	case string(h.Method) == http.MethodOptions:
		x.answer(&message.Head{Status: http.StatusOK, Fields: []message.Field{x.forwarder.local.Date()}}, nil)
		return false
	default: // echoing a request would show its credentials to a script
		x.fail(message.Fault{Cause: message.NotImplemented})
		return false
	}
	return true
}
