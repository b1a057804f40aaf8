package httpload

import (
	"context"
	"crypto/tls"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/load/generator"
)

// A Site lets a load in another protocol find its server, and explain failures, as HTTP's does.
type Site struct{ origin *origin }

// Locate looks up a server that speaks the protocol of this name.
func Locate(ctx context.Context, server endpoint.Endpoint, name string, secure *tls.Config) Site {
	o := newOrigin(server, Options{TLS: secure})
	o.name, o.lookupErr = name, o.resolve(ctx)
	if o.tls != nil {
		o.tls.NextProtos = nil
	}
	return Site{o}
}

// Target is where a lane connects after so many attempts in a row have failed. It reports false when
// no address is left, with the failure of the lookup if that is why.
func (s Site) Target(lane, failed int) (conn.Target, bool, error) {
	o := s.origin
	if failed >= len(o.addresses) {
		return conn.Target{}, false, o.lookupErr
	}
	return conn.Target{Address: o.addresses[(lane%o.preferred+failed)%len(o.addresses)], TLS: o.tls}, true, nil
}

// Explain says why a connection could not be opened, and what to try.
func (s Site) Explain(fault message.Fault) *generator.ConnectError { return s.origin.explain(fault) }
