package upstream

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
)

// A Resolver looks up a host's addresses. For a name that is known to have none, its error is a
// net.DNSError with IsNotFound. If only the query for IPv4 failed, it returns the IPv6 addresses and that error.
type Resolver func(ctx context.Context, host string) ([]netip.Addr, error)

// SystemResolver asks the system.
func SystemResolver(ctx context.Context, host string) ([]netip.Addr, error) {
	return NewResolver(net.DefaultResolver)(ctx, host)
}

// NewResolver returns a Resolver that asks dns, and believes that a name is missing only if no query
// failed on the way.
//
// A lookup is several queries: A and AAAA, under each search domain. When the one that matters times out or
// gets SERVFAIL, package net reports the "no such host" of another. Its strict mode does not, but that
// also fails a lookup which has found addresses, so it serves only to confirm.
func NewResolver(dns *net.Resolver) Resolver {
	strict := &net.Resolver{PreferGo: dns.PreferGo, Dial: dns.Dial, StrictErrors: true}
	return func(ctx context.Context, host string) ([]netip.Addr, error) {
		addresses, err := dns.LookupNetIP(ctx, "ip", host)
		if isNotFound(err) {
			return strict.LookupNetIP(ctx, "ip", host)
		}
		if err != nil || slices.ContainsFunc(addresses, isIPv4) {
			return addresses, err
		}
		// Package net hides a failed A query beside a good AAAA answer, and this machine may have no route for IPv6.
		_, err = strict.LookupNetIP(ctx, "ip4", host)
		if err == nil { // it failed only for a moment
			return dns.LookupNetIP(ctx, "ip", host)
		}
		if _, failed := errors.AsType[*net.DNSError](err); failed && !isNotFound(err) {
			return addresses, err
		}
		return addresses, nil
	}
}

func isIPv4(ip netip.Addr) bool { return ip.Unmap().Is4() }

func isNotFound(err error) bool {
	failure, ok := errors.AsType[*net.DNSError](err)
	return ok && failure.IsNotFound
}
