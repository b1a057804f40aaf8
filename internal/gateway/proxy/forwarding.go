package proxy

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"
	"unsafe"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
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
		switch f := &h.Fields[i]; f.Kind {
		case message.XForwardedFor:
			room += len(f.Value) + len(", ")
		case message.Via:
			room += len(f.Value) + len(", 1.1") + len(viaName)
		}
	}
	return room
}

// setForwardingFields says who asked, for which host and how. What the peer says of that counts only
// if it is a trusted proxy. New values are appended to room. It returns the client's address, which is
// not named if it is only that of a proxy which could not name its client.
func setForwardingFields(h *message.Head, room []byte, peer *conn.Peer, trusted []netip.Prefix) (client netip.Addr, named bool) {
	client = peer.Address.Addr()
	chain := room
	believed := contains(trusted, client)
	if believed {
		chain = appendList(chain, h.Fields, message.XForwardedFor)
	}
	told := len(chain)
	chain = client.AppendTo(chain)
	var unnamed bool
	if told > 0 {
		client, unnamed = firstUntrusted(chain[:told], trusted, client)
	}

	var hasProto, hasHost bool
	earlierHops := chain[len(chain):]
	kept := 0
	for i := range h.Fields {
		f := &h.Fields[i]
		switch f.Kind {
		case message.Other:
			if isForged(f.Name, believed) {
				continue
			}
		case message.Via:
			earlierHops = appendList(earlierHops, h.Fields[i:i+1], message.Via)
			continue
		case message.XForwardedFor:
			continue
		case message.Forwarded, message.XForwardedProto, message.XForwardedHost:
			if !believed {
				continue
			}
			hasProto = hasProto || f.Kind == message.XForwardedProto
			hasHost = hasHost || f.Kind == message.XForwardedHost
		}
		if kept != i {
			h.Fields[kept] = *f
		}
		kept++
	}

	h.Fields = append(h.Fields[:kept], forwardedFor)
	h.Fields[kept].Value = chain[:len(chain):len(chain)]
	switch {
	case hasProto:
	case peer.TLS != nil:
		h.Fields = append(h.Fields, forwardedTLS)
	default:
		h.Fields = append(h.Fields, forwardedPlain)
	}
	if !hasHost && len(h.Authority) > 0 {
		h.Fields = append(h.Fields, forwardedHost)
		h.Fields[len(h.Fields)-1].Value = h.Authority
	}
	h.Fields = append(h.Fields, viaFields[h.Version])
	if len(earlierHops) > 0 { // on one line, since some proxies pass on only the first
		via := &h.Fields[len(h.Fields)-1]
		via.Value = append(earlierHops, via.Value...)
	}
	return client, !unnamed
}

// appendList appends the value of each field of a kind, and a comma after each.
func appendList(dst []byte, fields []message.Field, kind message.Kind) []byte {
	for i := range fields {
		if f := &fields[i]; f.Kind == kind && len(f.Value) > 0 {
			dst = append(append(dst, f.Value...), ", "...)
		}
	}
	return dst
}

func contains(prefixes []netip.Prefix, ip netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(ip) })
}

// isForged reports whether a field claims what its sender has no standing to. Even from a trusted proxy,
// X_Real_IP is the client's: the proxy did not know it for X-Real-IP, as CGI and its heirs will.
// They also turn Proxy into HTTP_PROXY, which redirects the server's own requests.
func isForged(name []byte, trusted bool) bool {
	if message.OnlyFromProxies(name) {
		return !trusted || slices.ContainsFunc(name, func(c byte) bool { return c != '-' && !message.IsAlphanumeric(c) })
	}
	return message.EqualFold(name, "Proxy")
}

// withoutForgedTrailers removes from a request's trailers what a server would believe in its head, since some
// merge the two.
func withoutForgedTrailers(fields []message.Field) []message.Field {
	return slices.DeleteFunc(fields, func(f message.Field) bool {
		return isForged(f.Name, false) || message.OverridesMethod(f.Name)
	})
}

// firstUntrusted walks a chain of addresses from its end, since a client can write whatever it likes
// at the start. At a hop that is no address it stops, with the proxy that wrote it and unnamed set.
func firstUntrusted(chain []byte, trusted []netip.Prefix, client netip.Addr) (_ netip.Addr, unnamed bool) {
	for len(chain) > 0 && contains(trusted, client) {
		comma := bytes.LastIndexByte(chain, ',')
		hop := message.TrimSpace(chain[comma+1:])
		chain = chain[:max(comma, 0)]
		if len(hop) == 0 {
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
