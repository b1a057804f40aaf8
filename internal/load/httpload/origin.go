package httpload

import (
	"context"
	"crypto/tls"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/load/generator"
)

// An Origin resolves a server and explains connection failures, for a workload whose protocol is not HTTP.
type Origin struct{ upstream *upstream }

// NewOrigin looks up a server that speaks the protocol of this name.
func NewOrigin(ctx context.Context, server endpoint.Endpoint, name string, tlsConfig *tls.Config) Origin {
	u := newUpstream(server, Options{TLS: tlsConfig})
	u.name = name
	u.lookupErr = u.resolve(ctx)
	if u.tls != nil {
		u.tls.NextProtos = nil
	}
	return Origin{u}
}

// Target is where a lane connects after so many attempts in a row have failed. It reports false when
// no address is left, with the failure of the lookup if that is why.
func (s Origin) Target(lane, failed int) (conn.Target, bool, error) {
	u := s.upstream
	if failed >= len(u.addresses) {
		return conn.Target{}, false, u.lookupErr
	}
	return conn.Target{Address: u.addresses[(lane%u.preferred+failed)%len(u.addresses)], TLS: u.tls}, true, nil
}

// Explain says why a connection could not be opened, and what to try.
func (s Origin) Explain(fault message.Fault) *generator.ConnectError {
	return s.upstream.explain(fault)
}
