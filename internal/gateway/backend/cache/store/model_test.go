package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

// The model is a map that never evicts. A store with ample memory must agree with it, and one with
// little may only miss more.
type model struct {
	fixture
	random  *rand.Rand
	noise   []byte
	ample   bool
	readers [2]*Reader
	routes  [2]uint64

	stored map[modelKey]*modelObject
	fills  []*modelFill
	holds  []modelHold
}

type modelKey struct {
	route        uint64
	secure       bool
	url, variant string
}

func (k modelKey) key() Key { return Key{k.route, k.secure, []byte(k.url)} }

type modelObject struct {
	key      modelKey
	response Response
	tags     []string
	body     []byte
	complete bool
}

type modelFill struct {
	*Fill
	*modelObject
	started, urlPurged bool
	purgedTags         []string
}

type modelHold struct {
	reader *Reader
	object Object
	*modelObject
}

func TestAgainstAModel(t *testing.T) {
	hashes := []func([]byte) uint64{fixedHash, func(p []byte) uint64 { return fixedHash(p) % 3 }}
	for seed := range 24 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{random: rand.New(rand.NewPCG(uint64(seed), 0)), ample: seed%2 == 0, stored: map[modelKey]*modelObject{}}
			m.fixture = newFixture(t, Options{Memory: 1 << 30, Hash: hashes[seed/2%2]})
			m.noise = make([]byte, 1<<18)
			_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(m.noise)
			m.readers = [2]*Reader{m.reader, m.NewReader()}
			m.routes = [2]uint64{m.route, m.NewRoute()}
			for step := range 6000 {
				m.step()
				if step%200 == 0 {
					checkInvariants(t, m.Store)
				}
			}
			for len(m.holds) > 0 {
				m.release()
			}
			for _, f := range m.fills {
				f.Close()
			}
			m.sweepAll()
			if stats := m.Stats(); m.ample && stats.Objects != len(m.stored) || stats.Bytes > stats.Limit {
				t.Errorf("the model has %d objects, and the store %+v", len(m.stored), stats)
			}
		})
	}
}

func (m *model) step() {
	switch n := m.random.IntN(200); {
	case n < 60 && len(m.holds) < 8:
		m.get()
	case n < 80 && len(m.holds) > 0:
		m.release()
	case n < 110 && len(m.fills) < 6:
		object := &modelObject{key: m.drawKey()}
		m.fills = append(m.fills, &modelFill{Fill: m.Begin(object.key.key()), modelObject: object})
	case n < 192 && len(m.fills) > 0:
		m.advance(m.fills[m.random.IntN(len(m.fills))])
	case n == 192 || n == 193:
		m.purgeURL()
	case n == 194:
		m.purgeTag()
	case n == 195 && m.random.IntN(10) == 0:
		m.DropRoute(m.routes[1])
		m.drop(func(o *modelObject) bool { return o.key.route == m.routes[1] })
		m.routes[1] = m.NewRoute()
	case n == 196 && !m.ample:
		m.Resize(int64(300_000+m.random.IntN(3*mebibyte)), mebibyte)
	case n == 197:
		m.Sweep()
	}
}

func (m *model) drawBytes() []byte {
	n := m.random.IntN(1 << m.random.IntN(18))
	return m.noise[m.random.IntN(len(m.noise)-n):][:n]
}

// drawKey makes URLs that are longer than a block, and differ only at the end.
func (m *model) drawKey() modelKey {
	n := m.random.IntN(12)
	url := fmt.Sprintf("%*d", n/3*150, n)
	return modelKey{m.routes[m.random.IntN(2)], m.random.IntN(2) == 0, url, fmt.Sprint(m.random.IntN(3))}
}

func (m *model) drawTag() string { return fmt.Sprintf("%100d", m.random.IntN(10)) }

func (m *model) drop(which func(*modelObject) bool) (found bool) {
	before := len(m.stored)
	maps.DeleteFunc(m.stored, func(_ modelKey, o *modelObject) bool { return which(o) })
	return len(m.stored) < before
}

func (m *model) find(reader *Reader, key modelKey) (modelHold, bool) {
	if !slices.Contains(m.routes[:], key.route) { // its objects may wait for a sweep
		return modelHold{}, false
	}
	o, found := reader.Get(key.key(), func(_, variant []byte) bool { return string(variant) == key.variant })
	want := m.stored[key]
	if found && want == nil || !found && want != nil && m.ample {
		m.t.Fatalf("%v: the store has it: %v, and the model: %v", key, found, want != nil)
	}
	return modelHold{reader, o, want}, found
}

func (m *model) get() {
	hold, found := m.find(m.readers[m.random.IntN(2)], m.drawKey())
	if !found {
		return
	}
	m.holds = append(m.holds, hold)
	switch m.random.IntN(20) {
	case 0:
		hold.reader.Hold(hold.object)
		m.holds = append(m.holds, hold)
	case 1:
		m.Remove(hold.object)
		delete(m.stored, hold.key)
	}
}

func parts(r Response) [][]byte { return [][]byte{r.Vary, r.Variant, r.Meta, r.Header} }

func (m *model) release() {
	i := m.random.IntN(len(m.holds))
	h := m.holds[i]
	offset := m.random.IntN(len(h.body)+1) * m.random.IntN(2)
	if h.object.Len() != int64(len(h.body)) || !bytes.Equal(readBody(h.reader, h.object, int64(offset)), h.body[offset:]) {
		m.t.Fatalf("%v has the wrong body", h.key)
	}
	if !slices.EqualFunc(parts(h.reader.Response(h.object)), parts(h.response), bytes.Equal) {
		m.t.Fatalf("%v has the wrong response", h.key)
	}
	h.reader.Release(h.object)
	m.holds = slices.Delete(m.holds, i, i+1)
}

func (m *model) advance(f *modelFill) {
	var err error
	switch n := m.random.IntN(20); {
	case !f.started:
		err = m.start(f)
	case n < 7 && !f.complete:
		piece := m.drawBytes()
		err = f.Write(piece)
		if err == nil {
			f.body = append(f.body, piece...)
		}
	case n == 7:
		o, _ := f.Hold(m.reader)
		m.holds = append(m.holds, modelHold{m.reader, o, f.modelObject})
	case n == 8:
		m.close(f)
	default:
		err = m.commit(f)
		m.close(f)
	}
	if err != nil && (m.ample || !errors.Is(err, ErrNoMemory) && !errors.Is(err, ErrTooLarge)) {
		m.t.Fatal(err)
	}
	if err != nil {
		m.close(f)
	}
}

func (m *model) close(f *modelFill) {
	f.Close()
	m.fills = slices.DeleteFunc(m.fills, func(other *modelFill) bool { return other == f })
}

func (m *model) start(f *modelFill) error {
	f.started = true
	key := f.modelObject.key
	vary := fmt.Sprint(m.random.IntN(20) == 0)
	f.response = Response{[]byte(vary), []byte(key.variant), m.noise[:m.random.IntN(40)], m.drawBytes()}
	if old, found := m.find(m.reader, key); found {
		defer m.reader.Release(old.object)
		if m.random.IntN(2) == 0 {
			f.body, f.tags, f.complete = old.body, old.tags, true
			return f.Refresh(old.object, f.response, nil)
		}
	}
	for range m.random.IntN(4) {
		f.tags = append(f.tags, m.drawTag())
	}
	return f.Start(f.response, tagList(f.tags...), -1)
}

func (m *model) commit(f *modelFill) error {
	key := f.modelObject.key
	tagPurged := slices.ContainsFunc(f.tags, func(tag string) bool { return slices.Contains(f.purgedTags, tag) })
	void := f.urlPurged || tagPurged || !slices.Contains(m.routes[:], key.route)
	err := f.Commit()
	refused := errors.Is(err, ErrPurged)
	// The log of purged tags has only their hashes, so with a poor hash it refuses more.
	mayRefuse := slices.ContainsFunc(f.tags, func(tag string) bool {
		return slices.ContainsFunc(f.purgedTags, func(purged string) bool { return m.hash([]byte(purged)) == m.hash([]byte(tag)) })
	})
	if void && !refused || refused && !void && !mayRefuse {
		m.t.Fatalf("%v: Commit gave %v, and void is %v", key, err, void)
	}
	if refused {
		return nil
	}
	if err == nil {
		m.drop(func(o *modelObject) bool {
			return o.key == modelKey{key.route, key.secure, key.url, o.key.variant} && !bytes.Equal(o.response.Vary, f.response.Vary)
		})
		m.stored[key] = f.modelObject
	}
	return err
}

func (m *model) purgeURL() {
	url := m.drawKey().url
	for _, f := range m.fills {
		f.urlPurged = f.urlPurged || f.modelObject.key.url == url
	}
	found, want := m.PurgeURL([]byte(url)), m.drop(func(o *modelObject) bool { return o.key.url == url })
	if found && !want || !found && want && m.ample {
		m.t.Fatalf("purging %s found something: %v", url, found)
	}
}

func (m *model) purgeTag() {
	tag := m.drawTag()
	for _, f := range m.fills {
		f.purgedTags = append(f.purgedTags, tag)
	}
	found, want := m.PurgeTag([]byte(tag)), m.drop(func(o *modelObject) bool { return slices.Contains(o.tags, tag) })
	if !found && want && m.ample {
		m.t.Fatalf("purging %s found nothing", tag)
	}
}

// checkInvariants counts again what the arena, the queues and the index keep totals of.
func checkInvariants(t testing.TB, s *Store) {
	t.Helper()
	a := &s.arena
	var free int64
	for order, r := range a.freeLists {
		for ; r != 0; r = a.next(r) {
			if b := a.block(r); !b.free || int(b.order) != order || a.chunkOf(r).retiring {
				t.Fatalf("block %d does not belong in free list %d", r, order)
			}
			free += unitSize << order
		}
	}
	if free+a.active.used != a.active.mapped {
		t.Fatalf("%d bytes are free in %+v", free, a.active)
	}
	for id, want := range s.queues {
		got := queue{oldest: want.oldest}
		for r := want.oldest; r != 0; r = a.entry(r).newer {
			e := a.entry(r)
			indexed := slices.Contains(slices.Collect(s.objects.all(e.hash)), r)
			if e.older != got.newest || e.queue != queueID(id) || indexed == (e.queue == heldQueue) {
				t.Fatalf("entry %d does not belong in queue %d", r, id)
			}
			got = queue{got.oldest, r, got.count + 1, got.units + s.weight(e)}
		}
		if got != want {
			t.Fatalf("queue %d is %+v, and says %+v", id, got, want)
		}
	}
}
