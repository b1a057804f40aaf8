package grpcpool

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/resolver"
)

// gRPC does not say how many streams a server allows, so the pool reads it from
// the connection. Transport credentials are the one place where that is seen
// after decryption.

// watchedCredentials finds the credentials among options. The function that it
// returns gives the option that replaces them with a copy reporting to a member.
func watchedCredentials(options []grpc.DialOption) (func(*member) grpc.DialOption, error) {
	// Dial options are opaque, but a resolver is told the credentials in them.
	finder := &credentialsFinder{found: make(chan resolver.BuildOptions, 1)}
	conn, err := grpc.NewClient(finder.Scheme()+":///", append(slices.Clip(options), grpc.WithResolvers(finder), grpc.WithNoProxy())...)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	conn.Connect()
	var found resolver.BuildOptions
	select {
	case found = <-finder.found:
	case <-time.After(10 * time.Second): // today Connect builds the resolver before it returns
	}
	switch {
	case found.CredsBundle != nil:
		return func(m *member) grpc.DialOption {
			return grpc.WithCredentialsBundle(watchedBundle{found.CredsBundle, m})
		}, nil
	case found.DialCreds != nil:
		return func(m *member) grpc.DialOption {
			return grpc.WithTransportCredentials(watchedTransport{found.DialCreds, m})
		}, nil
	}
	return nil, errors.New("grpcpool: found no transport credentials among the dial options")
}

// A credentialsFinder is a resolver that yields no address.
type credentialsFinder struct{ found chan resolver.BuildOptions }

func (f *credentialsFinder) Build(_ resolver.Target, _ resolver.ClientConn, o resolver.BuildOptions) (resolver.Resolver, error) {
	select {
	case f.found <- o:
	default:
	}
	return f, nil
}

func (*credentialsFinder) Scheme() string                        { return "grpcpool" }
func (*credentialsFinder) ResolveNow(resolver.ResolveNowOptions) {}
func (*credentialsFinder) Close()                                {}

type watchedTransport struct {
	credentials.TransportCredentials
	member *member
}

func (w watchedTransport) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := w.TransportCredentials.ClientHandshake(ctx, authority, raw)
	if err != nil {
		return conn, info, err
	}
	return &watchedConn{Conn: conn, scanner: limitScanner{limit: &w.member.limit}}, info, nil
}

func (w watchedTransport) Clone() credentials.TransportCredentials {
	return watchedTransport{w.TransportCredentials.Clone(), w.member}
}

// UsesXDS is how gRPC's xDS balancers recognise their credentials.
func (w watchedTransport) UsesXDS() bool {
	xds, ok := w.TransportCredentials.(interface{ UsesXDS() bool })
	return ok && xds.UsesXDS()
}

type watchedBundle struct {
	credentials.Bundle
	member *member
}

func (w watchedBundle) TransportCredentials() credentials.TransportCredentials {
	inner := w.Bundle.TransportCredentials()
	if inner == nil {
		return nil
	}
	return watchedTransport{inner, w.member}
}

type watchedConn struct {
	net.Conn
	scanner limitScanner
}

func (c *watchedConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.scanner.scan(b[:n])
	return n, err
}
