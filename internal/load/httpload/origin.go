package httpload

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/tlscompat"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/load/generator"
)

const (
	longestLookup  = 5 * time.Second
	longestConnect = 5 * time.Second
	lookupsAtOnce  = 16
)

// An origin is one server of a workload.
type origin struct {
	server   endpoint.Endpoint
	name     string
	protocol conn.Protocol
	tls      *tls.Config

	// Lanes spread over the first preferred addresses, and fall back on the others.
	addresses []loop.Address
	preferred int
	lookupErr error
}

func newOrigin(server endpoint.Endpoint, options Options) *origin {
	o := &origin{server: server, name: "HTTP/2", protocol: conn.HTTP2}
	switch {
	case server.Protocol == endpoint.GRPC:
		o.name = "gRPC"
	case server.Protocol == endpoint.HTTP && (!server.TLS || !options.HTTP2):
		o.name, o.protocol = "HTTP/1.1", conn.HTTP1
	}
	if server.TLS {
		o.tls = o.protocol.ClientTLS(cmp.Or(options.TLS, &tls.Config{}), server.Host)
	}
	return o
}

// Resolve looks up the servers' names, once for all runs. Connecting to one that was not found fails.
func (w *Workload) Resolve(ctx context.Context) {
	var lookups errgroup.Group
	lookups.SetLimit(lookupsAtOnce)
	for _, o := range w.origins {
		lookups.Go(func() error {
			o.lookupErr = o.resolve(ctx)
			return nil
		})
	}
	_ = lookups.Wait()
}

func (o *origin) resolve(ctx context.Context) error {
	if o.server.Unix != "" {
		o.addresses, o.preferred = []loop.Address{{Unix: o.server.Unix}}, 1
		return nil
	}
	literal, err := netip.ParseAddr(o.server.Host)
	found := []netip.Addr{literal}
	if err != nil {
		ctx, cancel := context.WithTimeout(ctx, longestLookup)
		defer cancel()
		found, err = net.DefaultResolver.LookupNetIP(ctx, "ip", o.server.Host)
		if err != nil {
			return err
		}
	}
	o.setAddresses(found)
	return nil
}

// setAddresses prefers IPv4, since an IPv6 route that leads nowhere costs a whole timeout to find out.
func (o *origin) setAddresses(found []netip.Addr) {
	for _, ip := range found {
		address := loop.Address{TCP: netip.AddrPortFrom(ip.Unmap(), o.server.Port)}
		if ip.Unmap().Is4() {
			o.addresses = slices.Insert(o.addresses, o.preferred, address)
			o.preferred++
		} else {
			o.addresses = append(o.addresses, address)
		}
	}
	o.preferred = cmp.Or(o.preferred, len(o.addresses))
}

// explain says why a connection could not be opened, and what to try.
func (o *origin) explain(fault message.Fault) *generator.ConnectError {
	var advice string
	detail := cmp.Or(fault.Err, error(fault))
	_, notTLS := errors.AsType[tls.RecordHeaderError](detail)
	forOldTLS := tlscompat.Advice(detail, tlscompat.Flag)
	switch cause := fault.Cause; {
	case forOldTLS != "":
		advice = forOldTLS
	case cause == message.DNSFailure:
		advice = "check the spelling of the host"
	case cause == message.ConnectRefused:
		advice = "check that the server is running, and on that port"
	case cause == message.BadCertificate:
		advice = "name the certificate's authority with --cacert, or skip the check with -k"
	case cause == message.LocalLimit:
		advice = localLimitAdvice
	case notTLS:
		advice = "the server does not speak TLS on that port, so try http://, h2c:// or grpc://"
	case cause == message.TLSFailure:
		advice = "check that the port speaks TLS and this protocol, and whether it needs --cert and --key"
	case cause == message.ConnectTimeout || cause == message.ConnectFailed:
		advice = "check the address, the scheme, and any firewall on the way"
	default:
		advice = "check that the server speaks " + o.name + " on that port, and whether it needs TLS"
	}
	return &generator.ConnectError{
		Cause: fault.Cause.String(),
		Err:   fmt.Errorf("cannot connect to %s: %w; %s", o.server.Address(), detail, advice),
	}
}
