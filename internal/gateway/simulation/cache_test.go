package simulation

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

// cacheSpan is long enough for a lifetime of one second to end.
const cacheSpan = 2500 * time.Millisecond

// A resource is a URL whose content changes by editions. A purge follows each change.
type resource struct {
	id           int
	cacheControl string
	size         int
	byUser       bool // it has Vary
	hasTag       bool // an ETag
	edition      int
	// purged is the edition whose purge was confirmed. A request that begins after that may get no older one.
	purged int
}

func (r *resource) target() string { return "/cached/" + strconv.Itoa(r.id) }

func (r *resource) content(edition, user int) []byte {
	if !r.byUser {
		user = 0
	}
	return noise[r.id*100_003+edition*1009+user*7:][:r.size]
}

// A cacheWorld has a few resources that many clients ask for at once.
type cacheWorld struct {
	scenario
	resources []*resource
	visits    []*visit // by their calls' ids
}

func simulateCache(t *testing.T, seed uint64) (w *cacheWorld) {
	synctest.Test(t, func(t *testing.T) {
		w = &cacheWorld{scenario: scenario{newWorld(t, seed), weather(seed % uint64(weathers))}}
		if os.Getenv("FULLBORE_SEED") != "" {
			defer func() { t.Log("\n" + w.history.String()) }()
		}
		w.drawNetwork()
		w.drawCache()
		w.startGateway()
		for range 1 + w.Rand.IntN(3) {
			w.drawResource()
		}
		for range 2 + w.Rand.IntN(5) {
			w.drawBurst()
		}
		w.finish(callLimit)
		for _, v := range w.visits {
			if w.weather == fair && (!v.call.whole || v.call.proxyStatus != "") {
				w.failf("call %d failed for no reason: status %d %s", v.call.id, v.call.status, v.call.proxyStatus)
			}
		}
		w.gateway.Close()
		if mapped := w.gateway.CacheStats().Mapped; mapped != 0 {
			w.failf("objects in %d bytes are still held", mapped)
		}
	})
	return w
}

func (w *cacheWorld) drawCache() {
	scheme := oneOf(w.world, schemes...)
	s := w.addServer(scheme, time.Hour)
	s.current.Handler = cacheOrigin{s, w}
	w.tune(scheme, func(u *config.Upstream) { u.Timeouts = w.drawTimeouts() })
	w.config.Cache = config.Cache{Memory: oneOf(w.world, 0, 0, 512*kibibyte), MaxObject: oneOf(w.world, 0, 0, 3*kibibyte, 80*kibibyte), PurgeFrom: everyone}
	w.config.Routes = []config.Route{{Upstream: scheme, Cache: &config.RouteCache{}, Compress: w.drawCompress()}}
	w.note("%s, %+v, compress %v", scheme, w.config.Cache, w.config.Routes[0].Compress)
}

func (w *cacheWorld) drawResource() {
	r := &resource{id: len(w.resources), size: w.drawSize(), byUser: w.chance(0.3), hasTag: w.chance(0.7)}
	r.cacheControl = oneOf(w.world, "max-age=1000", "max-age=1000", "max-age=1", "no-cache", "private",
		"max-age=1, stale-while-revalidate=1000", "max-age=0, stale-while-revalidate=1000", "max-age=0, stale-if-error=1000")
	w.note("resource %+v", *r)
	w.resources = append(w.resources, r)
}

// drawBurst has requests, purges and reloads come close enough together to meet each other's fills.
func (w *cacheWorld) drawBurst() {
	start, length := w.upTo(cacheSpan), oneOf(w.world, time.Millisecond, 80*time.Millisecond)
	for range 1 + w.Rand.IntN(8) {
		w.after(start+w.upTo(length), w.drawRead().begin)
	}
	for range oneOf(w.world, 0, 1, 2) {
		w.after(start+w.upTo(length), w.drawChange().begin)
	}
	if w.chance(0.2) {
		w.after(start+w.upTo(length), w.reloadCache)
	}
}

func (w *cacheWorld) newVisit() *visit {
	v := &visit{cacheWorld: w, call: w.newCall("cached", 0, 0), resource: oneOf(w.world, w.resources...)}
	v.call.header = map[string]string{}
	w.visits = append(w.visits, v)
	return v
}

func (w *cacheWorld) drawRead() *visit {
	v := w.newVisit()
	c := v.call
	v.user = w.Rand.IntN(3)
	c.method = oneOf(w.world, "GET", "GET", "GET", "GET", "GET", "HEAD")
	c.header[userField] = strconv.Itoa(v.user)
	c.header["accept-encoding"] = oneOf(w.world, "gzip", "gzip", "gzip", "identity")
	switch size := v.resource.size; w.Rand.IntN(10) {
	case 0:
		c.header["cache-control"] = "no-cache"
	case 1:
		c.header["if-none-match"] = `"0"`
	case 2:
		if size > 0 {
			v.first = w.Rand.IntN(size)
			v.last = v.first + w.Rand.IntN(size-v.first)
			c.header["range"] = fmt.Sprintf("bytes=%d-%d", v.first, v.last)
		}
	}
	c.reply.content = v.resource.content(0, 0)
	w.drawManner(&c.reply)
	c.hints = w.chance(0.1)
	c.delay = oneOf(w.world, 0, w.upTo(50*time.Millisecond))
	if w.weather >= rough {
		c.flaky = w.chance(0.15)
		c.giveUp = w.seldom()
		c.breakOff = w.seldom()
	}
	if w.weather >= foggy {
		c.never = w.chance(0.05)
		if w.chance(0.1) && v.resource.size > 0 {
			c.reply.stopAt = w.Rand.IntN(v.resource.size)
		}
	}
	return v
}

func (w *cacheWorld) drawChange() *visit {
	v := w.newVisit()
	v.changes = true
	v.call.method = oneOf(w.world, "PURGE", "PURGE", "DELETE")
	if v.call.method == "PURGE" && w.chance(0.5) {
		v.call.header["surrogate-key"] = strconv.Itoa(v.resource.id)
	}
	return v
}

// reloadCache keeps the entries, or changes the route so that they count as purged.
func (w *cacheWorld) reloadCache() {
	w.config.Routes = slices.Clone(w.config.Routes)
	r := &w.config.Routes[0]
	r.Compress = w.drawCompress()
	w.config.Cache.Memory = oneOf(w.world, 0, 512*kibibyte)
	drops := w.chance(0.5)
	if drops {
		r.Match.PathPrefix = map[string]string{"": "/cached"}[r.Match.PathPrefix]
	}
	w.note("reload that drops entries %v, compress %v", drops, r.Compress)
	if err := w.gateway.Reload(func() (*config.Config, error) { return new(w.config), nil }); err != nil {
		w.failf("reload: %v", err)
	}
	for _, changed := range w.resources {
		if drops {
			changed.edition++
			changed.purged = changed.edition
		}
	}
}

func TestCacheSeeds(t *testing.T) {
	if seed := numberFromEnv(t, "FULLBORE_SEED", 0); seed > 0 {
		simulateCache(t, seed)
		return
	}
	const defaultSeeds = 300
	seeds := numberFromEnv(t, "FULLBORE_SEEDS", defaultSeeds)
	seen := map[string]int{}
	for seed := uint64(1); seed <= seeds && !t.Failed(); seed++ {
		for _, v := range simulateCache(t, seed).visits {
			for _, outcome := range v.outcomes() {
				seen[outcome]++
			}
		}
	}
	t.Logf("calls by outcome: %v", seen)
	for _, outcome := range slices.Concat(cacheStatuses, []string{"cut", "206", "304", "compressed", "after a purge"}) {
		if seen[outcome] == 0 && seeds >= defaultSeeds && !t.Failed() {
			t.Errorf("no call had the outcome %q, so the seeds no longer test it", outcome)
		}
	}
}

func TestSameCacheSeedSameRun(t *testing.T) {
	for seed := range uint64(15) {
		if first, second := simulateCache(t, seed), simulateCache(t, seed); first.history.String() != second.history.String() {
			t.Fatalf("seed %d ran in two ways:\n%s\n%s", seed, &first.history, &second.history)
		}
	}
}

func TestAStalledFillTakesNoNewClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &cacheWorld{scenario: scenario{newWorld(t, 1), fair}}
		w.drawCache()
		w.config.Cache = config.Cache{}
		w.startGateway()
		w.resources = []*resource{{cacheControl: "max-age=1000", size: 2000}}
		stalled, late := w.newVisit(), w.newVisit()
		stalled.call.reply.stopAt = 10
		w.after(0, stalled.begin)
		w.after(10*time.Second, late.begin)
		w.Run(11 * time.Second)
		if stalled.call.over || !late.call.succeeded() {
			t.Errorf("the second client waits for the first one's response:\n%s", &w.history)
		}
	})
}
