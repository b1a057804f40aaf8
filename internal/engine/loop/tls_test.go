package loop

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func tlsConfigs(t *testing.T, version uint16) (server, client *tls.Config) {
	cert := testenv.NewCertificate(t, "loop.test")
	return &tls.Config{Certificates: []tls.Certificate{cert.Certificate}},
		&tls.Config{RootCAs: cert.Roots, ServerName: "loop.test", MaxVersion: version, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
}

func onVersions(t *testing.T, test func(t *testing.T, r *rig, server, client *tls.Config)) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		t.Run(tls.VersionName(version), func(t *testing.T) {
			onDrivers(t, func(t *testing.T, r *rig) {
				server, client := tlsConfigs(t, version)
				test(t, r, server, client)
			})
		})
	}
}

// A shaper holds output back until the next read or flush, and then sends it in pieces of a size.
type shaper struct {
	*net.TCPConn
	size int
	held []byte
}

func (s *shaper) Write(p []byte) (int, error) { s.held = append(s.held, p...); return len(p), nil }
func (s *shaper) Read(p []byte) (int, error)  { s.flush(); return s.TCPConn.Read(p) }

// SetWriteDeadline keeps crypto/tls from forbidding writes after its close_notify, which is still held.
func (*shaper) SetWriteDeadline(time.Time) error { return nil }

func (s *shaper) flush() {
	for piece := range slices.Chunk(s.held, s.size) {
		_, _ = s.TCPConn.Write(piece)
	}
	s.held = nil
}

func TestTLSEchoWithBackPressure(t *testing.T) {
	onVersions(t, func(t *testing.T, r *rig, server, client *tls.Config) {
		checkBackPressure(t, func(setUp func(*script)) halfCloser { return tls.Client(dial(t, r.serve(server, setUp)), client) })
	})
}

// A client speaks last in TLS 1.3 and in a resumed 1.2, so its data and its end can share a packet
// with the handshake.
func TestTLSHoweverRecordsAreCut(t *testing.T) {
	onVersions(t, func(t *testing.T, r *rig, server, client *tls.Config) {
		address := r.serve(server, echo)
		for i, shape := range []struct{ piece, total int }{{1, 300}, {1 << 20, 5}, {1 << 20, 150 << 10}, {4099, 100 << 10}} {
			c := tls.Client(&shaper{TCPConn: dial(t, address), size: shape.piece}, client)
			sendAndShut(c, noise[:shape.total])
			expectAll(t, c, noise[:shape.total])
			if c.ConnectionState().DidResume != (i > 0) {
				t.Errorf("connection %d: resumed %v", i, i == 0)
			}
		}
	})
}

func TestTLSTruncation(t *testing.T) {
	onVersions(t, func(t *testing.T, r *rig, server, client *tls.Config) {
		truncated := make(chan bool, 1)
		address := r.serve(server, func(s *script) { echo(s); s.eof = func() { truncated <- s.Truncated(); s.Close() } })
		for lost := range 3 { // none of close_notify, its last byte, all of it
			raw := &shaper{TCPConn: dial(t, address), size: 1 << 20}
			c := tls.Client(raw, client)
			expectEcho(t, c, "x")
			_ = c.CloseWrite()
			sendAndShut(raw.TCPConn, raw.held[:len(raw.held)-[]int{0, 1, len(raw.held)}[lost]])
			if got := await(t, truncated); got != (lost > 0) {
				t.Errorf("case %d: truncated %v", lost, got)
			}
		}
	})
}

func TestDialTLS(t *testing.T) {
	onVersions(t, func(t *testing.T, r *rig, server, client *tls.Config) {
		address, heard := r.serve(server, echo), make(chan []byte, 1)
		r.connect(address, client, func(s *script) { s.Write(noise[:1<<20]); s.CloseWrite(); s.collect(heard) })
		if got := await(t, heard); !bytes.Equal(got, noise[:1<<20]) {
			t.Errorf("%d bytes were echoed", len(got))
		}

		lost := make(chan error, 1)
		r.connect(address, &tls.Config{ServerName: "other.test"}, func(s *script) { s.lost = func(err error) { lost <- err } })
		if _, ok := errors.AsType[*tls.CertificateVerificationError](await(t, lost)); !ok {
			t.Error("a stranger's certificate was not refused as such")
		}
		r.connect(r.serve(nil, func(*script) {}), client, func(s *script) {
			s.SetTimeout(10 * time.Millisecond)
			s.lost = func(err error) { lost <- err }
		})
		if err := await(t, lost); !errors.Is(err, ErrTimeout) {
			t.Errorf("a silent server gives %v", err)
		}
	})
}

// sendHello begins a handshake, and goes no further.
func sendHello(t *testing.T, to Address, client *tls.Config) *net.TCPConn {
	near, far := net.Pipe()
	defer far.Close()
	go func() { _ = tls.Client(near, client).Handshake() }()
	hello := make([]byte, 8<<10)
	c := dial(t, to)
	_, _ = c.Write(hello[:must(far.Read(hello))])
	return c
}

func TestSilentClientsHoldUpNoHandshakeAndLeaveNothing(t *testing.T) {
	onDrivers(t, func(t *testing.T, r *rig) {
		server, client := tlsConfigs(t, tls.VersionTLS13)
		address := r.serve(server, echo)
		var silent []*net.TCPConn
		for range maxHandshakes + 10 {
			silent = append(silent, sendHello(t, address, client))
		}
		for _, start := range []string{"", "\x16\x03", "\x16\x03\x01\x01\x00half", "GET / HTTP/1.1\r\n"} {
			silent = append(silent, dial(t, address))
			_, _ = io.WriteString(silent[len(silent)-1], start)
		}
		expectEcho(t, tls.Client(dial(t, address), client), "through")
		for i, c := range silent {
			if i%2 == 0 {
				reset(c)
			}
		}
	})
}

func TestHandshakesAreBounded(t *testing.T) {
	r := newRig(t, Options{Loops: 1})
	server, client := tlsConfigs(t, tls.VersionTLS13)
	var computing atomic.Int32
	proceed := make(chan struct{})
	server.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { computing.Add(1); <-proceed; return nil, nil }
	address := r.serve(server, echo)
	const extra = 5
	for range maxHandshakes + extra {
		sendHello(t, address, client)
	}
	testenv.Eventually(t, "the rest wait", func() bool {
		return computing.Load() == maxHandshakes && r.sum(func(l *Loop) int { return len(l.handshakes.waiting) }) == extra
	})
	close(proceed)
	testenv.Eventually(t, "all have had their turn", func() bool { return computing.Load() == maxHandshakes+extra })
}

func TestStopEndsHandshakes(t *testing.T) {
	onDrivers(t, func(t *testing.T, r *rig) {
		server, client := tlsConfigs(t, tls.VersionTLS13)
		lost := make(chan error, 1)
		c := sendHello(t, r.serve(server, func(s *script) { s.lost = func(err error) { lost <- err } }), client)
		must(c.Read(make([]byte, 1)))
		r.Stop()
		if !errors.Is(await(t, lost), ErrStopped) {
			t.Error("the handler was not told")
		}
	})
}
