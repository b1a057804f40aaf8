package store

import (
	"bytes"
	"errors"
	"fmt"
	"hash/fnv"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/memory"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const mebibyte = 1 << 20

// A fixture is a store with one route and one reader.
type fixture struct {
	*Store
	t      testing.TB
	reader *Reader
	route  uint64
}

func fixedHash(p []byte) uint64 {
	h := fnv.New64a()
	h.Write(p)
	return rand.NewPCG(h.Sum64(), 1).Uint64()
}

// newFixture checks at the end that the store gives everything back.
func newFixture(t testing.TB, options Options) fixture {
	if options.MaxObject == 0 {
		options.MaxObject = 16 * mebibyte
	}
	s := New(options)
	t.Cleanup(func() {
		s.Close()
		if stats := s.Stats(); !t.Failed() && (stats.Mapped != 0 || s.objects.bytes+s.tags.bytes+s.fillBytes+s.purgedTags.Load() != 0) {
			t.Errorf("after Close: %+v", stats)
		}
	})
	return fixture{s, t, s.NewReader(), s.NewRoute()}
}

func (f fixture) key(url string) Key { return Key{Route: f.route, URL: []byte(url)} }

var (
	zeros       = make([]byte, 16*mebibyte)
	usualHeader = Response{Header: zeros[:150]}
)

func tagList(names ...string) (tags [][]byte) {
	for _, name := range names {
		tags = append(tags, []byte(name))
	}
	return tags
}

func (f fixture) tryPut(url string, response Response, body []byte, tags ...string) error {
	fill := f.Begin(f.key(url))
	defer fill.Close()
	if err := fill.Start(response, tagList(tags...), int64(len(body))); err != nil {
		return err
	}
	if err := fill.Write(body); err != nil {
		return err
	}
	return fill.Commit()
}

func (f fixture) put(url string, size int, tags ...string) {
	if err := f.tryPut(url, usualHeader, zeros[:size], tags...); err != nil {
		f.t.Fatalf("storing %s of %d bytes: %v, with %+v", url, size, err, f.Stats())
	}
}

func anyVariant(_, _ []byte) bool { return true }

func (f fixture) has(url string) bool {
	o, found := f.reader.Get(f.key(url), anyVariant)
	if found {
		f.reader.Release(o)
	}
	return found
}

func (f fixture) sweepAll() (calls int) {
	for f.Sweep() {
		calls++
	}
	return calls
}

func readBody(r *Reader, o Object, offset int64) (all []byte) {
	body := o.Body(offset)
	for piece := r.Next(&body, 50_000); len(piece) > 0; piece = r.Next(&body, 50_000) {
		all = append(all, piece...)
	}
	return all
}

func TestAnUnusedStoreTakesNoMemory(t *testing.T) {
	f := newFixture(t, Options{Memory: 256 * mebibyte})
	if f.has("/") || f.PurgeURL([]byte("/")) || f.Sweep() {
		t.Error("an empty store found something")
	}
	if stats := f.Stats(); stats.Bytes != 0 || stats.Mapped != 0 {
		t.Errorf("got %+v", stats)
	}
}

func TestAHitAllocatesNothingAndTakesNoLock(t *testing.T) {
	f := newFixture(t, Options{Memory: 4 * mebibyte})
	response := Response{Vary: []byte("accept"), Variant: []byte("text/html"), Header: zeros[:100_000]}
	testenv.Must(t, f.tryPut("/", response, zeros[:200_000], "a", "b"))
	f.put("/other", 1, "c")
	f.PurgeTag([]byte("c")) // so that the hit has to check its tags
	key := f.key("/")
	f.mu.Lock()
	defer f.mu.Unlock()
	allocations := testing.AllocsPerRun(100, func() {
		o, _ := f.reader.Get(key, func(_, variant []byte) bool { return bytes.Equal(variant, response.Variant) })
		body := o.Body(70_000)
		if len(f.reader.Response(o).Header) != 100_000 || len(body.Next(10)) == 0 || o.Purged() {
			t.Error("the object is not as it was stored")
		}
		f.reader.Release(o)
	})
	if allocations != 0 {
		t.Errorf("a hit made %v allocations", allocations)
	}
}

func TestAChangingMixUsesItsMemoryAndNoMore(t *testing.T) {
	const limit = 24 * mebibyte
	f := newFixture(t, Options{Memory: limit, Hash: fixedHash})
	random := rand.New(rand.NewPCG(1, 2))
	for phase, size := range []int{mebibyte, 200, 10_000, 0, 3 * mebibyte, 33_000} {
		objects, total := 2*limit/(size+300), int64(0)
		for i := range objects {
			url := fmt.Sprint(phase, "/", i)
			if err := f.tryPut(url, usualHeader, zeros[:size]); err != nil && !errors.Is(err, ErrNoMemory) {
				t.Fatal(err)
			}
			if random.IntN(20) == 0 { // these outlive their neighbours, and so break up the free memory
				f.has(url)
			}
			stats := f.Stats()
			total += stats.Bytes
			if stats.Bytes > limit || stats.Mapped > limit {
				t.Fatalf("with bodies of %d bytes: %+v", size, stats)
			}
		}
		f.put("last", size)
		if mean := total / int64(objects); mean < limit*7/10 {
			t.Errorf("with bodies of %d bytes, only %d bytes were in use on average", size, mean)
		}
	}
}

func TestABodyInFragmentedMemoryComesInLargePieces(t *testing.T) {
	f := newFixture(t, Options{Memory: 4 * mebibyte, Hash: fixedHash})
	for i := range 20_000 {
		f.put(strconv.Itoa(i), 200, strconv.Itoa(i%2))
	}
	f.PurgeTag([]byte("0"))
	f.sweepAll()
	f.put("large", mebibyte)
	o, _ := f.reader.Get(f.key("large"), anyVariant)
	defer f.reader.Release(o)
	var blocks, pieces int
	for body := o.Body(0); len(body.Next(mebibyte)) > 0; {
		blocks++
	}
	for body := o.Body(0); len(f.reader.Next(&body, mebibyte)) > 0; {
		pieces++
	}
	if blocks < 500 || pieces > mebibyte/minPiece {
		t.Errorf("%d blocks came in %d pieces", blocks, pieces)
	}
}

func TestObjectsAreNotOnTheHeap(t *testing.T) {
	if !offHeap {
		t.Skip("this build keeps chunks on the heap")
	}
	heap := func() (stats runtime.MemStats) {
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats
	}
	const objects = 50_000
	f := newFixture(t, Options{Memory: 256 * mebibyte})
	before := heap()
	for i := range objects {
		f.put(strconv.Itoa(i), 200, "tag"+strconv.Itoa(i))
	}
	after := heap()
	pieces, size := int64(after.HeapObjects-before.HeapObjects), int64(after.HeapAlloc-before.HeapAlloc)
	if f.count() != objects || pieces > 2000 || size > f.indexBytes() {
		t.Errorf("%d objects put %d bytes on the heap, in %d pieces", f.count(), size, pieces)
	}
}

func TestAScanLeavesPopularObjects(t *testing.T) {
	f := newFixture(t, Options{Memory: 4 * mebibyte, Hash: fixedHash})
	const popular = 2000 // about half of the store
	for i := range popular {
		f.put(fmt.Sprint("popular", i), 700)
		f.has(fmt.Sprint("popular", i))
	}
	for i := range 40_000 {
		f.put(fmt.Sprint("scan", i), 700)
	}
	kept := 0
	for i := range popular {
		if f.has(fmt.Sprint("popular", i)) {
			kept++
		}
	}
	if kept < popular*99/100 {
		t.Errorf("%d of %d are left", kept, popular)
	}
}

func TestAFloodOfVariantsLeavesThePopularOne(t *testing.T) {
	f := newFixture(t, Options{Memory: 4 * mebibyte})
	put := func(variant string) {
		testenv.Must(t, f.tryPut("/", Response{Vary: []byte("user-agent"), Variant: []byte(variant)}, nil))
	}
	has := func(want string) bool {
		o, found := f.reader.Get(f.key("/"), func(_, variant []byte) bool { return string(variant) == want })
		if found {
			f.reader.Release(o)
		}
		return found
	}
	put("popular")
	has("popular")
	for i := range 1000 {
		put(strconv.Itoa(i))
	}
	if f.count() != MaxVariants || !has("popular") {
		t.Errorf("%d variants are left; the popular one: %v", f.count(), has("popular"))
	}
	for i := range 1000 {
		has(strconv.Itoa(i))
	}
	put("new")
	put("newer")
	if !has("new") || !has("newer") {
		t.Error("variants that were once popular keep new ones out")
	}
}

func TestHeldObjectsStillCount(t *testing.T) {
	f := newFixture(t, Options{Memory: 4 * mebibyte})
	var held []Object
	for i := range 3 {
		testenv.Must(t, f.tryPut("/", usualHeader, bytes.Repeat([]byte{byte(i)}, mebibyte)))
		o, _ := f.reader.Get(f.key("/"), anyVariant)
		held = append(held, o)
		f.PurgeURL([]byte("/"))
	}
	if err := f.tryPut("/", usualHeader, zeros[:mebibyte]); !errors.Is(err, ErrNoMemory) {
		t.Errorf("a fourth got %v", err)
	}
	for i, o := range held {
		if bytes.Count(readBody(f.reader, o, 0), []byte{byte(i)}) != mebibyte || !o.Purged() {
			t.Errorf("object %d changed, or does not know of its purge", i)
		}
		f.reader.Release(o)
	}
	f.put("/", 3*mebibyte)
}

func TestRefusals(t *testing.T) {
	f := newFixture(t, Options{Memory: mebibyte, MaxObject: 1000})
	for name, c := range map[string]struct {
		declared, written, tags int
		want                    error
	}{
		"at the limit":       {1000, 1000, MaxTags, nil},
		"declared too large": {1001, 0, 0, ErrTooLarge},
		"proves too large":   {-1, 1001, 0, ErrTooLarge},
		"more than declared": {10, 11, 0, ErrTooLarge},
		"cut short":          {10, 9, 0, ErrIncomplete},
		"too many tags":      {0, 0, MaxTags + 1, ErrTooLarge},
	} {
		fill := f.Begin(f.key(name))
		err := fill.Start(usualHeader, make([][]byte, c.tags), int64(c.declared))
		err = errors.Join(err, fill.Write(zeros[:c.written]), fill.Commit())
		fill.Close()
		if !errors.Is(err, c.want) || f.has(name) != (c.want == nil) {
			t.Errorf("%s: got %v, and stored is %v", name, err, f.has(name))
		}
	}
}

func TestAFillOutlastsTheLogOfPurges(t *testing.T) {
	f := newFixture(t, Options{Memory: mebibyte})
	tagged, plain := f.Begin(f.key("/tagged")), f.Begin(f.key("/plain"))
	defer tagged.Close()
	defer plain.Close()
	for i := range purgeLogSize + 1 {
		f.PurgeTag([]byte(strconv.Itoa(i)))
	}
	testenv.Must(t, errors.Join(tagged.Start(usualHeader, tagList("0"), 0), plain.Start(usualHeader, nil, 0), plain.Commit()))
	if err := tagged.Commit(); !errors.Is(err, ErrPurged) {
		t.Errorf("got %v", err)
	}
}

func TestLargeChangesAreSweptInSteps(t *testing.T) {
	const objects = 30_000
	for name, c := range map[string]struct {
		change   func(fixture)
		maxBytes int64
	}{
		"a tag":   {func(f fixture) { f.PurgeTag([]byte("all")) }, 100},
		"a route": {func(f fixture) { f.DropRoute(f.route) }, 0},
		"a limit": {func(f fixture) { f.Resize(2*mebibyte, mebibyte) }, 2 * mebibyte},
	} {
		f := newFixture(t, Options{Memory: 32 * mebibyte})
		for i := range objects {
			f.put(strconv.Itoa(i), 200, "all")
		}
		c.change(f)
		left := f.count()
		calls := f.sweepAll()
		if stats := f.Stats(); left != objects || calls < objects/sweepWork || stats.Bytes > c.maxBytes || stats.Mapped > stats.Limit {
			t.Errorf("%s: %d objects before the sweep, which took %d calls and left %+v", name, left, calls, stats)
		}
	}
}

// traffic is a budget's consumer that notes being shed.
type traffic struct {
	bytes atomic.Int64
	shed  atomic.Bool
}

func (c *traffic) Held() int64 { return c.bytes.Load() }

func (c *traffic) Shed(float64, time.Duration) memory.Freed {
	c.shed.Store(true)
	return memory.Freed{}
}

func TestTheBudgetTakesMemoryBackBeforeItSheds(t *testing.T) {
	if !offHeap {
		t.Skip("the made-up heap leaves out the chunks")
	}
	var clients traffic
	clients.bytes.Store(10 * mebibyte)
	budget := memory.New(memory.Options{Log: slog.New(slog.DiscardHandler), Heap: clients.Held})
	t.Cleanup(budget.Close)
	budget.SetLimit(100 * mebibyte)
	budget.Watch(&clients)
	f := newFixture(t, Options{Memory: 256 * mebibyte, Budget: budget})
	flood := func(when string, wantMebibytes int64) {
		for i := range 1000 {
			f.put(fmt.Sprint(when, i), 100_000)
		}
		if size := f.Size() / mebibyte; size != wantMebibytes || budget.Level() != memory.Ample {
			t.Fatalf("%s, the store has %d MiB and the level is %d", when, size, budget.Level())
		}
	}
	flood("at first", 39)
	clients.bytes.Store(45 * mebibyte)
	budget.Check()
	testenv.Eventually(t, "the store shrinks", func() bool { return f.Size() <= 5*mebibyte && budget.Level() == memory.Ample })
	flood("beside heavy traffic", 5)
	clients.bytes.Store(10 * mebibyte)
	budget.Check()
	flood("afterwards", 39)
	if clients.shed.Load() {
		t.Error("clients were shed")
	}
}

// Each byte of a body is its URL's number, so a reader can tell if it sees memory that has been reused.
func TestLoopsShareAStore(t *testing.T) {
	const loops, urls = 4, 200
	f := newFixture(t, Options{Memory: 3 * mebibyte, Hash: func(p []byte) uint64 { return fixedHash(p) % 64 }})
	var streaming [urls]atomic.Pointer[Fill]
	var hits atomic.Int64
	var running sync.WaitGroup
	for loop := range loops {
		running.Go(func() {
			random, reader := rand.New(rand.NewPCG(uint64(loop), 0)), f.NewReader()
			var held [urls]Object
			check := func(n int) {
				o := held[n]
				all := append(readBody(reader, o, 0), reader.Response(o).Header...)
				if bytes.Count(all, []byte{byte(n)}) != len(all) {
					t.Errorf("object %d has another's bytes", n)
				}
				reader.Release(o)
				held[n] = Object{}
			}
			for range 15_000 {
				n := random.IntN(1 + random.IntN(urls))
				key, tag := f.key(strconv.Itoa(n)), strconv.Itoa(n%7)
				switch action := random.IntN(200); {
				case held[n] != Object{}:
					check(n)
				case action == 0:
					f.PurgeTag([]byte(tag))
				case action == 1:
					f.Resize(int64(1+random.IntN(3))*mebibyte, mebibyte)
					f.Sweep()
				case action < 6:
					f.PurgeURL(key.URL)
				case action < 20 && streaming[n].Load() != nil:
					held[n], _ = streaming[n].Load().Hold(reader)
				case action < 70:
					piece := bytes.Repeat([]byte{byte(n)}, random.IntN(1<<random.IntN(15)))
					fill := f.Begin(key)
					streaming[n].Store(fill)
					response := Response{Header: piece}
					if old, found := reader.Get(key, anyVariant); found && action < 35 {
						_ = fill.Refresh(old, response, nil)
						reader.Release(old)
					} else {
						held[n] = old
						_ = errors.Join(fill.Start(response, tagList(tag), -1), fill.Write(piece), fill.Write(piece))
					}
					_ = fill.Commit() // purges and held objects make some fail
					fill.Close()
				default:
					var found bool
					held[n], found = reader.Get(key, anyVariant)
					if found && action%4 != 0 {
						hits.Add(1)
						check(n)
					}
				}
			}
			for n := range held {
				if held[n] != (Object{}) {
					check(n)
				}
			}
		})
	}
	running.Wait()
	checkInvariants(t, f.Store)
	if hits.Load() < 1000 {
		t.Errorf("only %d hits were checked", hits.Load())
	}
}

func BenchmarkHitsOnOneObject(b *testing.B) {
	f := newFixture(b, Options{Memory: mebibyte})
	const url = "example.com:443/v1/invoices/2048?with=lines"
	f.put(url, 200, "invoices")
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		reader, key := f.NewReader(), f.key(url)
		for pb.Next() {
			o, _ := reader.Get(key, anyVariant)
			reader.Response(o)
			body := o.Body(0)
			body.Next(mebibyte)
			reader.Release(o)
		}
	})
}

func BenchmarkFillsThatEvict(b *testing.B) {
	for _, size := range []int{200, 10_000, mebibyte} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			f := newFixture(b, Options{Memory: 256 * mebibyte})
			b.SetBytes(int64(size))
			for i := 0; b.Loop(); i++ {
				_ = f.tryPut(strconv.Itoa(i), usualHeader, zeros[:size]) // a few are refused as the index grows
			}
		})
	}
}
