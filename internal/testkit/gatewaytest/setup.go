// Package gatewaytest runs a gateway between real clients and real backends, for tests.
//
//	gatewaytest.Pairings(t, func(t *testing.T, s *gatewaytest.Setup) {
//		g := s.Start(`upstreams: {app: {%s}}`, s.Backend(handler))
//		g.Get("/").Want(200, "hello")
//	})
//
// Everything listens on loopback and ends with the test. Methods that can stop a test belong on its goroutine.
package gatewaytest

import (
	"flag"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// Patience is how long a test waits for something that should happen at once.
const Patience = 20 * time.Second

// A Protocol is what is spoken on one side of the gateway.
type Protocol string

// The protocols.
const (
	H1    Protocol = "h1"
	H1TLS Protocol = "h1-tls"
	H2    Protocol = "h2c"
	H2TLS Protocol = "h2-tls"
)

// IsH2 reports whether p is HTTP/2.
func (p Protocol) IsH2() bool { return p == H2 || p == H2TLS }

// IsTLS reports whether p runs under TLS.
func (p Protocol) IsTLS() bool { return p == H1TLS || p == H2TLS }

// A Pair is the protocols of the two sides.
type Pair struct{ Client, Server Protocol }

// A Setup is the surroundings of one test's gateways and backends. A test may change it before it starts them.
type Setup struct {
	Pair
	Driver   loop.NewDriver
	Resolver upstream.Resolver
	// Loops is 1 at first, so that a test can count connections.
	Loops int
	// Certificate serves both sides, as localhost and 127.0.0.1.
	Certificate testenv.Certificate

	t testing.TB
}

// New is a Setup for plain HTTP/1.1 on the system's own driver.
func New(t testing.TB) *Setup {
	return &Setup{Pair: Pair{H1, H1}, Driver: loop.Native, Loops: 1, t: t, Certificate: testenv.NewCertificate(t, "localhost", "127.0.0.1")}
}

// Each runs a test in parallel for each pair on each driver.
func Each(t *testing.T, pairs []Pair, test func(*testing.T, *Setup)) {
	t.Parallel()
	drivers := map[string]loop.NewDriver{"portable": loop.Portable}
	if runtime.GOOS == "linux" {
		drivers["epoll"] = loop.Native
	}
	for name, driver := range drivers {
		for _, pair := range pairs {
			t.Run(name+"/"+string(pair.Client)+"_to_"+string(pair.Server), func(t *testing.T) {
				t.Parallel()
				s := New(t)
				s.Pair, s.Driver = pair, driver
				test(t, s)
			})
		}
	}
}

// Drivers runs a test with plain HTTP/1.1 on both sides.
func Drivers(t *testing.T, test func(*testing.T, *Setup)) { Each(t, []Pair{{H1, H1}}, test) }

// HTTP1 runs a test with HTTP/1.1 on both sides, plain and under TLS.
func HTTP1(t *testing.T, test func(*testing.T, *Setup)) {
	Each(t, []Pair{{H1, H1}, {H1TLS, H1TLS}}, test)
}

// HTTP2 runs a test with HTTP/2 on both sides, plain and under TLS.
func HTTP2(t *testing.T, test func(*testing.T, *Setup)) {
	Each(t, []Pair{{H2, H2}, {H2TLS, H2TLS}}, test)
}

// Pairings runs a test on the four pairings of HTTP/1.1 and HTTP/2. The mixed ones have TLS on one side.
func Pairings(t *testing.T, test func(*testing.T, *Setup)) {
	Each(t, []Pair{{H1, H1}, {H2TLS, H1}, {H1, H2TLS}, {H2, H2}}, test)
}

// Main is a TestMain for tests that mostly wait: it runs more of them at once than there are cores.
func Main(m *testing.M) {
	_ = flag.Set("test.parallel", "12") // the command line, parsed later, wins
	os.Exit(m.Run())
}

// Receive waits for a value, and fails the test if none comes.
func Receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(Patience):
		t.Fatal("timed out waiting on a channel")
		panic("unreachable")
	}
}
