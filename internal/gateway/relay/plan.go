package relay

import (
	"crypto/sha256"
	"crypto/tls"
	"reflect"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/framed"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
	"github.com/fullbore-go/fullbore/internal/input/layout"
)

// A shared connection is always read, so a request is forwarded only if its client has room for the
// largest reply. These bound what one client can make the gateway hold.
const (
	clientWindow          = 4096
	maxClientReplyBytes   = 16 << 20
	maxClientRequestBytes = 4 << 20
)

// A Plan is what one listener does under one configuration. The loops share it, and it never changes.
type Plan struct {
	name      string
	upstream  *upstream.Upstream
	hashed    bool
	limit     upstream.Limit
	tlsConfig *tls.Config

	downstreamTimeouts config.ClientTimeouts
	upstreamTimeouts   config.Timeouts

	frames      *framed.Settings // nil for tunnels
	credentials [][sha256.Size]byte
}

// NewClientProtocol says how to speak to the servers of an upstream, in a valid configuration with its
// defaults filled in. It is nil for HTTP.
func NewClientProtocol(u config.Upstream) (conn.ClientProtocol, error) {
	switch config.ProtocolOf(u) {
	case config.TCP:
		return tunnelProtocol{}, nil
	case config.Frame:
		loaded, err := layout.Load(u.Layout)
		if err != nil {
			return nil, err
		}
		options := frameOptions{credential: u.Credential, maxReplySize: int(u.MaxReplySize), timeouts: u.Timeouts, stallTimeout: u.StallTimeout}
		return &frameProtocol{options: options, layout: loaded}, nil
	}
	return nil, nil
}

// NewPlan makes the Plan of a listener for frames or TCP, whose upstream speaker is from NewClientProtocol.
func NewPlan(l *config.Listener, tlsConfig *tls.Config, u config.Upstream, servers *upstream.Upstream, speaker conn.ClientProtocol) *Plan {
	p := &Plan{
		name: l.Name, upstream: servers, hashed: u.Balance == config.Hash, limit: upstream.NewLimit(u.MaxRequests, &servers.InFlight),
		tlsConfig: tlsConfig, downstreamTimeouts: l.Timeouts, upstreamTimeouts: u.Timeouts,
	}
	frames, isFrames := speaker.(*frameProtocol)
	if !isFrames {
		return p
	}
	for _, credential := range l.Auth.Credentials {
		p.credentials = append(p.credentials, sha256.Sum256([]byte(credential)))
	}
	p.frames = &framed.Settings{
		Layout: frames.layout, TLS: tlsConfig, MaxSize: int(l.MaxFrameSize), NeedsLogin: len(p.credentials) > 0,
		MaxOwed: min(clientWindow, max(maxClientReplyBytes/frames.options.maxReplySize, 1)), MaxOwedBytes: maxClientRequestBytes,
		FrameTimeout: l.Timeouts.Head, IdleTimeout: l.Timeouts.Idle,
	}
	return p
}

// keepsClientsUnder reports whether the frame clients of one Plan may stay connected under the next.
func (p *Plan) keepsClientsUnder(next *Plan) bool {
	if next == nil || p.frames == nil || next.frames == nil {
		return false
	}
	revoked := slices.ContainsFunc(p.credentials, func(c [sha256.Size]byte) bool { return !slices.Contains(next.credentials, c) })
	return !revoked && p.frames.NeedsLogin == next.frames.NeedsLogin && sameLayout(p.frames.Layout, next.frames.Layout)
}

func sameLayout(a, b *frame.Layout) bool { return reflect.DeepEqual(a, b) }
