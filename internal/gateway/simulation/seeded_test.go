package simulation

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/testkit/sim"
)

// A weather is how much goes wrong in a run. Each has all the troubles of those before it.
type weather int

const (
	// fair loses nothing, however it splits and delays, so every call must succeed.
	fair weather = iota
	// rough breaks things, but always audibly, so every call must end without a timeout's help.
	rough
	// foggy also has silences, which only timeouts end.
	foggy
	weathers
)

const (
	span      = 300 * time.Millisecond // in which clients start and servers fail
	callLimit = 10 * time.Minute       // for all calls to end
)

var schemes = []string{"http", "h2c"}

// clientKinds each make the given calls, in some protocol and manner.
var clientKinds = []func(w *world, calls []*call){
	func(w *world, calls []*call) { w.startClient(conn.HTTP1, w.upTo(20*time.Millisecond), calls...) },
	func(w *world, calls []*call) { w.startClient(conn.HTTP2, w.upTo(20*time.Millisecond), calls...) },
	func(w *world, calls []*call) {
		w.startPipeliner(oneOf(w, saysClose, halfCloses, isHTTP10, upgrades), calls...)
	},
}

// simulate runs one seed. The bubble stops the wall clock, which shows in the gateway's Date fields.
func simulate(t *testing.T, seed uint64) (w *world) {
	synctest.Test(t, func(t *testing.T) {
		w = newWorld(t, seed)
		if os.Getenv("FULLBORE_SEED") != "" {
			defer func() { t.Log("\n" + w.history.String()) }()
		}
		s := scenario{w, weather(seed % uint64(weathers))}
		s.drawNetwork()
		for _, scheme := range schemes {
			s.drawUpstream(scheme)
		}
		s.drawMirror()
		s.drawRoutes()
		w.startGateway()
		for range w.Rand.IntN(3) {
			w.after(w.upTo(span), s.reload)
		}
		for range 1 + w.Rand.IntN(8) {
			s.drawClient()
		}
		w.finish(callLimit)
		for _, c := range w.calls {
			if s.weather == fair && !c.endedAsPlanned() {
				w.failf("call %d failed for no reason: status %d %s, whole %v, processed %d times", c.id, c.status, c.proxyStatus, c.whole, c.processed)
			}
			if s.weather == fair && w.mirrorTakesAll && c.needsCopy() && !c.copied {
				w.failf("call %d did not reach its mirror whole", c.id)
			}
		}
	})
	return w
}

// endedAsPlanned reports whether the call had the outcome that it must have when nothing goes wrong.
func (c *call) endedAsPlanned() bool {
	switch {
	case c.skipped:
		return c.processed == 0
	case c.forbidden:
		return c.whole && c.status == 401
	case c.route.backend == fixedBackend:
		return c.succeeded()
	}
	return c.succeeded() && c.processed == 1
}

type scenario struct {
	*world
	weather weather
}

func (s scenario) drawNetwork() {
	s.Faults = sim.Faults{
		Latency: oneOf(s.world, 0, 50*time.Microsecond, 2*time.Millisecond), Window: oneOf(s.world, 0, 0, 1<<20, 3000, 40),
		Split: oneOf(s.world, 0, 0.5), ShortWrite: oneOf(s.world, 0, 0.3),
		WorkTime: oneOf(s.world, 0, time.Millisecond, 40*time.Millisecond),
	}
	if s.weather >= rough {
		s.Faults.Reset, s.Faults.Cut = oneOf(s.world, 0, 0.002, 0.02), oneOf(s.world, 0, 0.002, 0.02)
	}
	if s.weather >= foggy {
		s.Faults.Stall, s.Faults.StallTime = oneOf(s.world, 0, 0.01), oneOf(s.world, 50*time.Millisecond, 5*time.Second)
		if s.chance(0.1) { // longer than a guard waits for its verdict
			s.Faults.WorkTime = 15 * time.Second
		}
	}
	s.note("weather %d, %+v", s.weather, s.Faults)
}

func (s scenario) drawUpstream(scheme string) {
	for range 1 + s.Rand.IntN(3) {
		idle := time.Hour
		if s.weather >= rough && s.chance(0.4) {
			idle = 5*time.Millisecond + s.upTo(30*time.Millisecond)
		}
		server := s.addServer(scheme, idle)
		if s.chance(0.4) && (s.weather >= rough || scheme == "h2c") {
			s.after(s.upTo(span), server.drain)
		}
		if s.chance(0.3) && s.weather >= rough {
			s.after(s.upTo(span), func() { server.restart(s.upTo(span)) })
		}
	}
	if s.chance(0.3) {
		if refuses := s.addAddress(scheme); s.weather >= foggy && s.chance(0.5) {
			s.Blackhole(refuses)
		}
	}
	s.tune(scheme, func(u *config.Upstream) {
		u.Balance = oneOf(s.world, config.LeastRequests, config.RoundRobin, config.Hash)
		u.Connections = config.Connections{
			Min: oneOf(s.world, 0, 0, 3), MaxAge: oneOf(s.world, 0, 0, 40*time.Millisecond), IdleTimeout: oneOf(s.world, 0, 20*time.Millisecond),
		}
		if u.Connections.Min > 0 { // a minimum stays open until it ages
			u.Connections.MaxAge = cmp.Or(u.Connections.MaxAge, time.Second)
		}
		if s.weather >= rough {
			u.Retry = config.Retry{Attempts: 1 + s.Rand.IntN(4), OnTimeout: s.chance(0.5), Statuses: oneOf(s.world, nil, []int{503})}
		}
		u.Timeouts = s.drawTimeouts()
		s.note("upstream %s: %+v", scheme, *u)
	})
}

func (s scenario) drawTimeouts() config.Timeouts {
	if s.weather >= foggy {
		return config.Timeouts{Connect: s.upTo(time.Second), Response: s.upTo(3 * time.Second), StreamIdle: s.upTo(3 * time.Second)}
	}
	return config.Timeouts{Connect: 2 * callLimit, Response: 2 * callLimit, StreamIdle: 2 * callLimit}
}

// reload changes an upstream or a route's policies, while calls are under way.
func (s scenario) reload() {
	s.config.Routes = slices.Clone(s.config.Routes)
	s.config.Upstreams = maps.Clone(s.config.Upstreams)
	if s.chance(0.6) {
		s.changeUpstream()
	} else {
		s.changePolicies()
	}
	if err := s.gateway.Reload(func() (*config.Config, error) { return new(s.config), nil }); err != nil {
		s.failf("reload: %v", err)
	}
}

// changeUpstream changes an upstream's rule, its servers, or its name, which replaces it whole.
func (s scenario) changeUpstream() {
	oldName := oneOf(s.world, slices.Sorted(maps.Keys(s.config.Upstreams))...)
	name, u := oldName, s.config.Upstreams[oldName]
	switch s.Rand.IntN(3) {
	case 0:
		u.Balance = oneOf(s.world, config.LeastRequests, config.RoundRobin)
	case 1:
		u.Servers = u.Servers[:1]
	default:
		name += "+"
	}
	delete(s.config.Upstreams, oldName)
	s.config.Upstreams[name] = u
	for i := range s.config.Routes {
		if r := &s.config.Routes[i]; r.Upstream == oldName {
			r.Upstream = name
		}
		if r := &s.config.Routes[i]; r.Mirror == oldName {
			r.Mirror = name
		}
	}
	s.note("reload with upstream %s: %+v", name, u)
}

func (s scenario) drawClient() {
	calls := make([]*call, 1+s.Rand.IntN(6))
	for i := range calls {
		calls[i] = s.drawCall()
	}
	start := oneOf(s.world, clientKinds...)
	s.after(oneOf(s.world, 0, s.upTo(span)), func() { start(s.world, calls) })
}

func (s scenario) drawCall() *call {
	c := s.newCall("", oneOf(s.world, 0, s.drawSize()), s.drawSize())
	s.drawRouting(c)
	c.method = oneOf(s.world, "GET", "PUT", "POST", "POST")
	s.drawManner(&c.request)
	s.drawManner(&c.reply)
	c.expects, c.hints, c.early = len(c.request.content) > 0 && s.chance(0.15), s.chance(0.1), s.chance(0.25)
	c.delay = oneOf(s.world, 0, s.upTo(50*time.Millisecond))
	if s.weather >= rough {
		c.declines, c.flaky = c.early && s.chance(0.5), s.chance(0.15)
		c.giveUp, c.breakOff = s.seldom(), s.seldom()
	}
	if s.weather >= foggy {
		c.never = s.chance(0.05)
		if b := oneOf(s.world, &c.request, &c.reply); s.chance(0.1) && len(b.content) > 0 {
			b.stopAt = s.Rand.IntN(len(b.content))
		}
	}
	s.note("call %d: %s to %s, sizes %d and %d, early %v, declines %v, expects %v, never %v, gives up %v, breaks off %v",
		c.id, c.method, c.route.name, len(c.request.content), len(c.reply.content), c.early, c.declines, c.expects, c.never, c.giveUp, c.breakOff)
	return c
}

func (s scenario) seldom() time.Duration {
	if s.chance(0.9) {
		return 0
	}
	return s.upTo(oneOf(s.world, time.Millisecond, 60*time.Millisecond))
}

// drawSize straddles the limits on queues, windows and replay, as far as the network's window makes that quick.
func (s scenario) drawSize() int {
	size := oneOf(s.world, 0, s.Rand.IntN(200), s.Rand.IntN(200), s.Rand.IntN(5000), 64<<10-2+s.Rand.IntN(4), s.Rand.IntN(400<<10))
	return min(size, 50*cmp.Or(s.Faults.Window, size))
}

func (s scenario) drawManner(b *body) {
	b.declared, b.trailers = s.chance(0.5), s.chance(0.2)
	b.piece = oneOf(s.world, 0, 1+len(b.content)/(2+s.Rand.IntN(30)))
	b.pause = oneOf(s.world, 0, 0, s.upTo(3*time.Millisecond))
	b.readRest = oneOf(s.world, 0, 0, s.upTo(5*time.Millisecond))
}

func numberFromEnv(t *testing.T, name string, otherwise uint64) uint64 {
	n, err := strconv.ParseUint(cmp.Or(os.Getenv(name), strconv.FormatUint(otherwise, 10)), 10, 64)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}

func TestSeeds(t *testing.T) {
	if seed := numberFromEnv(t, "FULLBORE_SEED", 0); seed > 0 {
		simulate(t, seed)
		return
	}
	const maxFailedSeeds, defaultSeeds = 10, 300
	seeds := numberFromEnv(t, "FULLBORE_SEEDS", defaultSeeds)
	failedSeeds := 0
	seen := map[string]int{}
	for seed := uint64(1); seed <= seeds && failedSeeds < maxFailedSeeds; seed++ {
		passed := t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			for _, c := range simulate(t, seed).calls {
				for outcome, happened := range c.outcomes() {
					n := seen[outcome]
					if happened {
						n++
					}
					seen[outcome] = n
				}
			}
		})
		if !passed {
			failedSeeds++
		}
	}
	t.Logf("calls by outcome: %v", seen)
	for outcome, n := range seen {
		if n == 0 && seen["any"] >= 10*defaultSeeds {
			t.Errorf("no call had the outcome %q, so the seeds no longer test it", outcome)
		}
	}
}

// outcomes names what the seeds are meant to reach, and says whether this call did.
func (c *call) outcomes() map[string]bool {
	ok := c.succeeded()
	return map[string]bool{
		"any":                   true,
		"success":               ok,
		"processed again":       c.processed > 1,
		"gzip":                  ok && c.encoding == "gzip",
		"zstd":                  ok && c.encoding == "zstd",
		"cut while compressed":  !c.whole && c.encoding != "",
		"refused at once":       c.status == 401 && c.route.guard == keyGuard,
		"refused later":         c.status == 401 && c.route.guard == tokenGuard,
		"upload admitted later": ok && c.route.guard == tokenGuard && len(c.request.content) > 64<<10,
		"no verdict in time":    c.status == 503 && c.route.guard == tokenGuard && c.end.Sub(c.began) > 5*time.Second,
		"rewritten":             ok && c.route.rewrite != noRewrite,
		"buffered on disk":      ok && c.route.buffered && len(c.request.content) > 128<<10,
		"mirrored":              c.copied,
		"fixed response":        ok && c.route.backend == fixedBackend,
		"handler":               ok && c.route.backend == handlerBackend,
	}
}

func TestSameSeedSameRun(t *testing.T) {
	for seed := range uint64(30) {
		if first, second := simulate(t, seed), simulate(t, seed); first.history.String() != second.history.String() {
			t.Fatalf("seed %d ran in two ways:\n%s\n%s", seed, &first.history, &second.history)
		}
	}
}
