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
	lookupTimeout        = 5 * time.Second
	connectTimeout       = 5 * time.Second
	maxConcurrentLookups = 16
)

// An upstream is one server of a workload.
type upstream struct {
	server   endpoint.Endpoint
	name     string
	protocol conn.Protocol
	tls      *tls.Config

	// Lanes spread over the first preferred addresses, and fall back on the others.
	addresses []loop.Address
	preferred int
	lookupErr error
}

func newUpstream(server endpoint.Endpoint, options Options) *upstream {
	u := &upstream{server: server, name: "HTTP/2", protocol: conn.HTTP2}
	switch {
	case server.Protocol == endpoint.GRPC:
		u.name = "gRPC"
	case server.Protocol == endpoint.HTTP && (!server.TLS || !options.HTTP2):
		u.name = "HTTP/1.1"
		u.protocol = conn.HTTP1
	}
	if server.TLS {
		u.tls = u.protocol.ClientTLS(cmp.Or(options.TLS, &tls.Config{}), server.Host)
	}
	return u
}

// Resolve looks up the servers' names, once for all runs. Connecting to one that was not found fails.
func (w *Workload) Resolve(ctx context.Context) {
	var lookups errgroup.Group
	lookups.SetLimit(maxConcurrentLookups)
	for _, u := range w.upstreams {
		lookups.Go(func() error {
			u.lookupErr = u.resolve(ctx)
			return nil
		})
	}
	_ = lookups.Wait()
}

func (u *upstream) resolve(ctx context.Context) error {
	if u.server.Unix != "" {
		u.addresses = []loop.Address{{Unix: u.server.Unix}}
		u.preferred = 1
		return nil
	}
	literal, err := netip.ParseAddr(u.server.Host)
	found := []netip.Addr{literal}
	if err != nil {
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		found, err = net.DefaultResolver.LookupNetIP(ctx, "ip", u.server.Host)
		if err != nil {
			return err
		}
	}
	u.setAddresses(found)
	return nil
}

// setAddresses prefers IPv4, since an IPv6 route that leads nowhere costs a whole timeout to find out.
func (u *upstream) setAddresses(found []netip.Addr) {
	for _, ip := range found {
		address := loop.Address{TCP: netip.AddrPortFrom(ip.Unmap(), u.server.Port)}
		if ip.Unmap().Is4() {
			u.addresses = slices.Insert(u.addresses, u.preferred, address)
			u.preferred++
		} else {
			u.addresses = append(u.addresses, address)
		}
	}
	u.preferred = cmp.Or(u.preferred, len(u.addresses))
}

// explain says why a connection could not be opened, and what to try.
func (u *upstream) explain(fault message.Fault) *generator.ConnectError {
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
		advice = "check that the server speaks " + u.name + " on that port, and whether it needs TLS"
	}
	return &generator.ConnectError{
		Cause: fault.Cause.String(),
		Err:   fmt.Errorf("cannot connect to %s: %w; %s", u.server.Address(), detail, advice),
	}
}
