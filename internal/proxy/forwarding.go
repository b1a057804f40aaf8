package proxy

import (
	"bytes"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/fullbore-go/fullbore/internal/wire/message"
)

var (
	forwardedFor   = message.NewField("X-Forwarded-For", "")
	forwardedHost  = message.NewField("X-Forwarded-Host", "")
	forwardedPlain = message.NewField("X-Forwarded-Proto", "http")
	forwardedTLS   = message.NewField("X-Forwarded-Proto", "https")
)

// forwardingRoom is the most text that setForwardingFields adds to h.
func forwardingRoom(h *message.Head) int {
	room := len("ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff")
	for i := range h.Fields {
		if f := &h.Fields[i]; f.Kind == message.XForwardedFor {
			room += len(f.Value) + len(", ")
		}
	}
	return room
}

// setForwardingFields says who asked, for which host and how. What the peer says of that counts only
// if it is a trusted proxy. It returns the client's address.
func (x *exchange) setForwardingFields(trusted []netip.Prefix) (client netip.Addr) {
	h := &x.head
	client = x.peer.Address.Addr()
	chain := x.headText[len(x.headText):] // the room behind the head's own text
	believed := contains(trusted, client)
	if believed {
		for _, f := range h.Fields {
			if f.Kind == message.XForwardedFor && len(f.Value) > 0 {
				chain = append(append(chain, f.Value...), ", "...)
			}
		}
	}
	told := len(chain)
	chain = client.AppendTo(chain)
	if told > 0 {
		client, x.unnamed = firstUntrusted(chain[:told], trusted, client)
	}

	var hasProto, hasHost bool
	kept := 0
	for i := range h.Fields {
		switch f := &h.Fields[i]; {
		case believed && f.Kind == message.XForwardedProto:
			hasProto = true
		case believed && f.Kind == message.XForwardedHost:
			hasHost = true
		case f.Kind >= message.XForwardedFor && f.Kind <= message.XForwardedProto,
			f.Kind == message.Forwarded && !believed, posesAsForwarding(f.Name):
			continue
		}
		if kept != i {
			h.Fields[kept] = h.Fields[i]
		}
		kept++
	}

	h.Fields = append(h.Fields[:kept], forwardedFor)
	h.Fields[kept].Value = chain
	switch {
	case hasProto:
	case x.peer.TLS != nil:
		h.Fields = append(h.Fields, forwardedTLS)
	default:
		h.Fields = append(h.Fields, forwardedPlain)
	}
	if !hasHost && len(h.Authority) > 0 {
		h.Fields = append(h.Fields, forwardedHost)
		h.Fields[len(h.Fields)-1].Value = h.Authority
	}
	return client
}

func contains(prefixes []netip.Prefix, ip netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(ip) })
}

// posesAsForwarding finds X_Forwarded_For and its like, which CGI and its heirs read as the real field.
func posesAsForwarding(name []byte) bool {
	return message.Alike(name, "X-Forwarded-For") || message.Alike(name, "X-Forwarded-Host") || message.Alike(name, "X-Forwarded-Proto")
}

// firstUntrusted walks a chain of addresses from its end, since a client can write whatever it likes
// at the start. At a hop that is no address it stops, with the proxy that wrote it and unnamed set.
func firstUntrusted(chain []byte, trusted []netip.Prefix, client netip.Addr) (_ netip.Addr, unnamed bool) {
	for len(chain) > 0 && contains(trusted, client) {
		comma := bytes.LastIndexByte(chain, ',')
		hop := message.TrimSpace(chain[comma+1:])
		if chain = chain[:max(comma, 0)]; len(hop) == 0 {
			continue
		}
		ip, ok := parseHop(unsafe.String(&hop[0], len(hop))) // nothing keeps the string
		if !ok {
			return client, true
		}
		client = ip
	}
	return client, false
}

func parseHop(hop string) (netip.Addr, bool) {
	if strings.Contains(hop, "%") {
		return netip.Addr{}, false
	}
	if hop[0] == '[' || strings.Count(hop, ":") == 1 {
		withPort, err := netip.ParseAddrPort(hop)
		return withPort.Addr().Unmap(), err == nil
	}
	ip, err := netip.ParseAddr(hop)
	return ip.Unmap(), err == nil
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
		f.Value = strconv.AppendInt(f.Value[:0], left-1, 10)
	case string(h.Method) == http.MethodOptions:
		x.answer(&message.Head{Status: http.StatusOK, Fields: []message.Field{x.forwarder.local.Date()}}, nil)
		return false
	default: // echoing a request would show its credentials to a script
		x.fail(message.Fault{Cause: message.NotImplemented})
		return false
	}
	return true
}
