package conn

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A Protocol is what to speak to a server.
type Protocol uint8

// The protocols. Negotiate is for TLS, and takes HTTP/2 if the server offers it.
const (
	HTTP1 Protocol = iota
	HTTP2
	Negotiate
)

// A Target is a server to connect to.
type Target struct {
	Address  loop.Address
	Protocol Protocol
	// TLS is nil for a plain connection, and otherwise comes from Protocol.ClientTLS.
	TLS *tls.Config
	// Streams limits the exchanges that are open at once on an HTTP/2 connection. Zero means the default.
	Streams int
	// ClientProtocol is nil for HTTP.
	ClientProtocol ClientProtocol
}

// ClientTLS returns a copy of base that offers p, and verifies serverName unless base names another.
// It returns nil for nil.
func (p Protocol) ClientTLS(base *tls.Config, serverName string) *tls.Config {
	if base == nil {
		return nil
	}
	config := base.Clone()
	config.NextProtos = [][]string{HTTP1: {"http/1.1"}, HTTP2: {alpnH2}, Negotiate: {alpnH2, "http/1.1"}}[p]
	if config.ServerName == "" {
		config.ServerName = serverName
	}
	return config
}

// Dial starts one connection. Later it calls owner.Vacant with the new Client, or else owner.Gone. If no
// connection was opened, Gone gets a nil Client and an Unprocessed fault.
func (lc *Local) Dial(target *Target, timeout time.Duration, owner Owner) {
	d := &dialer{
		local:    lc,
		protocol: target.Protocol,
		streams:  target.Streams,
		speaker:  target.ClientProtocol,
		owner:    owner,
		deadline: lc.Loop.Now().Add(timeout),
	}
	d.sock = lc.Loop.DialTLS(target.Address, target.TLS, d)
	d.sock.SetTimeout(timeout)
}

// A dialer handles a connection until its protocol is known.
type dialer struct {
	local    *Local
	sock     *loop.Conn
	protocol Protocol
	streams  int
	speaker  ClientProtocol
	owner    Owner
	deadline loop.Time
}

func (d *dialer) OnOpen() {
	state := d.sock.TLS()
	switch {
	case d.speaker != nil:
		d.speaker.Start(d.sock, d.owner)
	case state == nil && d.protocol == HTTP2, state != nil && state.NegotiatedProtocol == alpnH2:
		startH2Client(d.local, d.sock, d.owner, cmp.Or(d.streams, h2SharedStreams), d.deadline)
	case d.protocol == HTTP2:
		d.sock.Close()
		d.OnClose(&loop.HandshakeError{Err: errNoH2})
	default:
		startH1Client(d.local, d.sock, d.owner)
	}
}

func (d *dialer) OnClose(err error) {
	d.owner.Gone(nil, message.Fault{Cause: dialCause(err), Unprocessed: true, Err: err})
}

func (*dialer) OnData([]byte) int { return 0 }
func (*dialer) OnEOF()            {}
func (*dialer) OnDrain()          {}
func (*dialer) OnTimeout()        {}

func dialCause(err error) message.Cause {
	_, handshake := errors.AsType[*loop.HandshakeError](err)
	_, certificate := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case certificate:
		return message.BadCertificate
	case handshake:
		return message.TLSFailure
	case errors.Is(err, loop.ErrTimeout):
		return message.ConnectTimeout
	case loop.IsRefused(err):
		return message.ConnectRefused
	case loop.IsExhausted(err):
		return message.LocalLimit
	}
	return message.ConnectFailed
}

// lossCause says why an open connection to a server failed. Under TLS 1.3 a server refuses a client's
// certificate only after the handshake, with an alert that crypto/tls wraps in a net.OpError.
func lossCause(err error) message.Cause {
	if op, ok := errors.AsType[*net.OpError](err); ok && (op.Op == "remote error" || op.Op == "local error") {
		return message.TLSFailure
	}
	if errors.Is(err, loop.ErrPanic) {
		return message.Internal
	}
	return message.ConnectionLost
}
