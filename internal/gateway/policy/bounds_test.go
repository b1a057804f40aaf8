package policy

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

func TestCacheIsBoundedAndKeepsWhatIsUsed(t *testing.T) {
	const size = 1 << 10
	var c cache[int, *verifiedToken]
	for key := range 50_000 {
		c.put(key, &verifiedToken{bytes: size})
		if c.young[0] == nil {
			if _, found := c.revive(0); !found {
				t.Fatalf("an entry in use was lost after %d others", key)
			}
		}
		if held := size * (len(c.young) + len(c.old)); held > 2*cacheGeneration {
			t.Fatalf("the cache holds %d bytes", held)
		}
	}
}

func TestAddressSetAgreesWithAScan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	address := func() netip.Addr {
		if random.IntN(2) == 0 {
			return netip.AddrFrom4([4]byte{byte(random.Uint32())})
		}
		return netip.AddrFrom16([16]byte{byte(random.Uint32())})
	}
	for range 300 {
		prefixes := make([]netip.Prefix, random.IntN(12))
		for i := range prefixes {
			prefixes[i] = netip.PrefixFrom(address(), random.IntN(10))
		}
		set := newAddressSet(prefixes)
		for range 50 {
			if ip := address(); set.has(ip) != slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(ip) }) {
				t.Fatalf("%v in %v: got %v", ip, prefixes, set.has(ip))
			}
		}
	}
}

type verdicts []Verdict

func (all *verdicts) Decided(v Verdict) { *all = append(*all, v) }

func TestFullBacklogRefusesAndLateWorkIsDropped(t *testing.T) {
	group, err := loop.NewGroup(loop.Options{Loops: 1, Log: slog.Default()})
	if err != nil {
		t.Fatal(err)
	}
	defer group.Stop()
	defer group.Start()
	l, b, decided := group.Loops[0], &backlog{maxJobs: 1, timeout: 1}, 0
	chain := &Chain{steps: []step{func(p *RequestContext) Verdict {
		return p.await(b, func(ctx context.Context) { <-ctx.Done() }, func() Verdict { decided++; return Verdict{} })
	}}}
	var got verdicts
	local := NewLocal(conn.NewLocal(l))
	first := local.Begin(chain, &got)
	first.Run(nil, nil, netip.Addr{})
	local.Begin(chain, &got).Run(nil, nil, netip.Addr{})
	first.End()
	local.Begin(chain, &got) // takes the first one's place
	l.Turn(loop.Never)       // until the work that was called off comes back
	if len(got) != 2 || got[0].Wait == 0 || got[1].Cause != message.Undecided || decided != 0 || b.jobs.Load() != 0 {
		t.Errorf("got %v, with %d decisions and %d jobs", got, decided, b.jobs.Load())
	}
}
