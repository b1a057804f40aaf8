// Package framed binds the frame codec to a loop's sockets: it has both sides of a framed
// connection. A Server and its Sessions are the server side, for the public server and the gateway. A
// Client is the client side, for the gateway and the load tester.
package framed

import (
	"crypto/tls"
	"log/slog"
	"net/netip"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
)

// logInterval keeps a crowd of broken clients from flooding the log. Each is still counted.
const logInterval = time.Second

// A Handler answers the requests of one Server. For each it calls the session's Reply or Defer, once,
// before it returns. The frame's bytes are valid only during the call.
type Handler interface {
	Serve(s *Session, h frame.Header, whole []byte)
	// Login is called in place of Serve for the layout's log-in, if the Settings need one. The
	// session takes no further request until Admit.
	Login(s *Session, h frame.Header, whole []byte)
	// Panicked is called while Serve or Login is panicking. Their request is then answered Unknown,
	// and its connection ended.
	Panicked(value string)
}

// Settings are shared by the loops, and never change. A connection keeps those that it began with,
// until Update.
type Settings struct {
	Layout *frame.Layout
	TLS    *tls.Config
	// MaxSize is the size of the largest request.
	MaxSize int
	// A connection is not read while it is owed MaxOwed replies, or their requests hold MaxOwedBytes.
	MaxOwed, MaxOwedBytes int
	NeedsLogin            bool
	// FrameTimeout bounds a TLS handshake, a needed log-in, and each progressStep bytes of a frame that has begun.
	FrameTimeout time.Duration
	// IdleTimeout, unless 0, closes a connection that is owed nothing, and neither sends nor reads.
	IdleTimeout time.Duration
}

// A Server serves the connections that one listener gives to one loop.
type Server struct {
	Settings *Settings
	Handler  Handler
	// BatchHandler, if set, is the Handler too, and the layout is the default one.
	BatchHandler BatchHandler
	Log          *slog.Logger
	Counts       counters.Frames

	open     []*Session
	draining bool
	// replies buffers the replies to the connection being read, which are then sent in one write.
	replies []byte
	batch   Batch
	logAt   map[string]loop.Time
}

// Serve takes an accepted connection.
func (s *Server) Serve(sock *loop.Conn) {
	c := &Session{server: s, settings: s.Settings, sock: sock, index: len(s.open), admitted: !s.Settings.NeedsLogin}
	s.open = append(s.open, c)
	if s.replies == nil {
		s.replies = make([]byte, 0, maxBufferedReplies)
	}
	s.Counts.Accepted++
	s.Counts.Open++
	sock.Handle(c)
	switch {
	case s.draining:
		c.close()
	case c.settings.TLS != nil:
		c.handshaking = true
		sock.SetTimeout(c.settings.FrameTimeout)
		sock.ServeTLS(c.settings.TLS)
	default:
		c.OnOpen()
	}
}

// TurnAway refuses an accepted connection.
func (s *Server) TurnAway(sock *loop.Conn, cause string, why error) {
	s.report(sock.Loop(), sock.Remote(), cause, why)
	sock.Abort()
}

// Drain closes each connection, now and in future, once it has the replies that it is owed. Requests
// that come meanwhile are answered NotSent.
func (s *Server) Drain() {
	s.draining = true
	s.DrainIf(func(*loop.Conn) bool { return true })
}

// DrainIf is Drain for those of the connections that are open now whose sockets are selected.
func (s *Server) DrainIf(selected func(*loop.Conn) bool) {
	for i := len(s.open) - 1; i >= 0; i-- { // backwards, since draining may remove one from the list
		c := s.open[i]
		if selected(c.sock) {
			c.drain()
		}
	}
}

// Update gives new Settings to future connections, and to the open ones that are not draining. Those must
// already have the same layout and need of a log-in.
func (s *Server) Update(settings *Settings) {
	s.Settings = settings
	for i := len(s.open) - 1; i >= 0; i-- {
		c := s.open[i]
		if !c.draining {
			c.settings = settings
			c.updateState()
		}
	}
}

// CloseWhenIdle goes on serving each connection, and closes it once it has been idle for the given time.
func (s *Server) CloseWhenIdle(idle time.Duration) {
	for _, c := range s.open {
		settings := *c.settings
		settings.IdleTimeout = idle
		c.settings = &settings
		if !c.handshaking {
			c.restartTimer()
		}
	}
}

func (s *Server) remove(c *Session) {
	last := len(s.open) - 1
	s.open[c.index] = s.open[last]
	s.open[c.index].index = c.index
	s.open[last] = nil
	s.open = s.open[:last]
	s.Counts.Open--
}

func (s *Server) report(l *loop.Loop, client netip.AddrPort, cause string, why error) {
	s.Counts.Fail(cause)
	if l.Now() >= s.logAt[cause] { // avoids allocating arguments that would not be logged
		s.Warn(l, "a frame client failed", cause, "client", client, "error", why)
	}
}

// Warn logs, unless it has just done so for the same cause.
func (s *Server) Warn(l *loop.Loop, text, cause string, args ...any) {
	if l.Now() < s.logAt[cause] {
		return
	}
	if s.logAt == nil {
		s.logAt = map[string]loop.Time{}
	}
	s.logAt[cause] = l.Now().Add(logInterval)
	s.Log.Warn(text, append(args, "cause", cause)...)
}
