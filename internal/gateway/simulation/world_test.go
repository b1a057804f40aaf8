package simulation

import (
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/gateway"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/testkit/sim"
)

var gatewayAddress = netip.MustParseAddrPort("127.0.0.1:80")

// A world is a gateway, its clients and its servers, on one simulated loop.
type world struct {
	*sim.Network
	t        *testing.T
	seed     uint64
	local    *conn.Local // of the clients and servers; the gateway has its own
	config   config.Config
	gateway  *gateway.Gateway
	servers  []*server
	routes   []*route // those that a seeded run draws its calls from
	handlers handlerScheduler
	calls    []*call
	history  strings.Builder
	faults   int

	mirrorTakesAll bool
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, seed: seed}
	w.Network = sim.New(seed, w.logger())
	w.local = conn.NewLocal(w.Loop)
	w.config.Listen = []config.Listener{{Address: gatewayAddress.String()}}
	w.config.Upstreams = map[string]config.Upstream{}
	return w
}

// logger fails the test at any error, such as a panic that the loop outlived.
func (w *world) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(errorLog{w}, &slog.HandlerOptions{Level: slog.LevelError}))
}

type errorLog struct{ *world }

func (l errorLog) Write(p []byte) (int, error) {
	l.failf("logged: %s", strings.NewReplacer(`\n`, "\n", `\t`, "\t").Replace(string(p)))
	return len(p), nil
}

func (w *world) note(format string, args ...any) {
	fmt.Fprintf(&w.history, "%12v  %s\n", w.Loop.Now().Sub(1), fmt.Sprintf(format, args...))
}

func (w *world) failf(format string, args ...any) {
	const shown = 3
	w.note("WRONG: "+format, args...)
	w.faults++
	if w.faults <= shown {
		w.t.Errorf("FULLBORE_SEED=%d: %s", w.seed, fmt.Sprintf(format, args...))
	}
}

func (w *world) after(d time.Duration, f func()) {
	var timer loop.Timer
	timer.Init(w.Loop, f)
	timer.Set(d)
}

func (w *world) chance(p float64) bool { return w.Rand.Float64() < p }

// upTo is never 0.
func (w *world) upTo(d time.Duration) time.Duration {
	return 1 + time.Duration(w.Rand.Int64N(int64(d)))
}

func oneOf[T any](w *world, choices ...T) T { return choices[w.Rand.IntN(len(choices))] }

// addAddress gives an upstream, named for its scheme, one more address, where nothing listens yet.
func (w *world) addAddress(scheme string) netip.AddrPort {
	u, known := w.config.Upstreams[scheme]
	if !known {
		w.config.Routes = append(w.config.Routes, config.Route{Match: config.Match{PathPrefix: "/" + scheme}, Upstream: scheme})
	}
	address := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 1, scheme[1]}), uint16(1+len(u.Servers)))
	u.Servers = append(u.Servers, config.Server{URL: scheme + "://" + address.String()})
	w.config.Upstreams[scheme] = u
	return address
}

// addServer starts one more server of an upstream, which closes connections after an idle time.
func (w *world) addServer(scheme string, idle time.Duration) *server {
	s := &server{world: w, address: w.addAddress(scheme), idle: idle}
	s.listen()
	w.servers = append(w.servers, s)
	return s
}

func (w *world) tune(upstream string, change func(*config.Upstream)) {
	u := w.config.Upstreams[upstream]
	change(&u)
	w.config.Upstreams[upstream] = u
}

func (w *world) startGateway() {
	var err error
	options := gateway.Options{Options: loop.Options{Log: w.logger()}, Group: w.Group, Seed: w.seed + 1}
	w.gateway, err = gateway.Start(&w.config, options)
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(w.gateway.Close)
}

// finish gives every call a time to end, and then the idle connections, and looks at what is left.
func (w *world) finish(limit time.Duration) {
	w.Run(limit)
	for _, c := range w.calls {
		if !c.over || c.serving > 0 {
			w.failf("call %d hangs: over for its client %v, held by %d servers", c.id, c.over, c.serving)
		}
	}
	if n := w.gateway.InFlight(); n != 0 {
		w.failf("the gateway still has %d exchanges", n)
	}
	w.LiftBlackholes() // or a probe of a silent server would always be under way
	w.Run(5 * time.Minute)
	connections := func() int { return w.Loop.Sockets() - len(w.servers) - 1 }
	if connections() != 0 { // a probe may be about to be refused
		w.Run(500 * time.Millisecond)
	}
	if n := connections(); n != 0 {
		w.failf("%d connections are left", n)
	}
	if n := w.Loop.Buffers.Lent(); n != 0 {
		w.failf("%d buffers are still lent", n)
	}
}
