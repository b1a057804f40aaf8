package upstream

import (
	"context"
	"errors"
	"net"
	"net/netip"
)

// A Resolver looks up a host's addresses. For a name that is known to have none, its error is a
// net.DNSError with IsNotFound.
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
		return addresses, err
	}
}

func isNotFound(err error) bool {
	failure, ok := errors.AsType[*net.DNSError](err)
	return ok && failure.IsNotFound
}
