package policy

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

// reason names the auth service, but not its URL, which may hold a secret.
func (g *forwardGuard) reason(what string) record.Reason {
	return record.Reason("auth.forward: the auth service " + g.host + " " + what)
}

// noVerdict repeats only the errors that are known to be safe. Those of net/http quote a malformed header's value.
func (g *forwardGuard) noVerdict(err error) record.Reason {
	what := "its response is malformed or incomplete"
	if reason, ok := errors.AsType[record.Reason](err); ok {
		what = reason.Error()
	} else if errors.Is(err, context.DeadlineExceeded) {
		what = "timed out after " + g.timeout.String()
	} else if network, ok := errors.AsType[*net.OpError](err); ok {
		what = network.Error()
	} else if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		what = certificate.Error()
	}
	return g.reason("gave no verdict: " + what)
}
