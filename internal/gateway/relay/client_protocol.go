package relay

import (
	"cmp"
	"net/netip"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/framed"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

const (
	// knownStallTimeout replaces stall_timeout for a server that has been seen to hold its replies back.
	knownStallTimeout = 20 * time.Millisecond
	// defaultLoginWait is how long requests wait for the reply to a log-in, without a stall_timeout.
	defaultLoginWait = time.Second
)

// A frameProtocol starts the connections to the frame servers of one upstream. The loops share it.
type frameProtocol struct {
	options   frameOptions
	layout    *frame.Layout
	behaviors sync.Map // from a server's netip.AddrPort to its framed.Behavior, once that is known
}

type frameOptions struct {
	credential   string
	maxReplySize int
	timeouts     config.Timeouts
	stallTimeout time.Duration
}

func (s *frameProtocol) Equal(other conn.ClientProtocol) bool {
	o, ok := other.(*frameProtocol)
	return ok && s.options == o.options && sameLayout(s.layout, o.layout)
}

// Start offers the pool a new connection, once it has logged in.
func (s *frameProtocol) Start(sock *loop.Conn, owner conn.Owner) {
	u := &upstreamConn{
		speaker: s, sock: sock, owner: owner,
		window: min(maxSharedRequests, s.layout.MaxPending()), behavior: s.behaviorOf(sock.Remote()),
	}
	u.responseTimer.Init(sock.Loop(), u.expireRequests)
	u.client.Start(sock, framed.ClientSettings{
		Layout:       s.layout,
		MaxReplySize: s.options.maxReplySize,
		Credential:   s.options.credential,
		LoginWait:    s.loginWait(u.behavior),
		ProbeWindow:  s.options.stallTimeout / 4,
		KeepUnsent:   true,
	}, u)
}

func (s *frameProtocol) behaviorOf(server netip.AddrPort) framed.Behavior {
	stored, _ := s.behaviors.Load(server)
	behavior, _ := stored.(framed.Behavior)
	return behavior
}

func (s *frameProtocol) remember(server netip.AddrPort, behavior framed.Behavior) {
	if behavior == framed.UnknownBehavior {
		s.behaviors.Delete(server)
	} else {
		s.behaviors.Store(server, behavior)
	}
}

// stallTimeout is 0, which rules out a half-close, unless stall_timeout is set.
func (s *frameProtocol) stallTimeout(behavior framed.Behavior) time.Duration {
	switch behavior {
	case framed.HoldsReplies:
		return min(s.options.stallTimeout, knownStallTimeout)
	case framed.HangsUp:
		return 0
	default:
		return s.options.stallTimeout
	}
}

func (s *frameProtocol) loginWait(behavior framed.Behavior) time.Duration {
	wait := cmp.Or(s.stallTimeout(behavior), s.options.stallTimeout, defaultLoginWait)
	return min(wait, s.options.timeouts.Connect)
}

// timeoutAdvice names the key that may help a server whose requests time out.
func (s *frameProtocol) timeoutAdvice() string {
	if s.options.stallTimeout == 0 {
		return "raise timeouts.response; or, if the server replies only when a buffer fills or its input ends, set stall_timeout"
	}
	return "raise timeouts.response, and keep it above stall_timeout"
}
