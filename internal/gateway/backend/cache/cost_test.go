package cache_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A client asks the wrapper directly, and is also the backend behind it.
type client struct {
	backend.Discard
	wrapper backend.Backend
	request backend.Request
	status  int
}

func newClient(t testing.TB, route config.Route) *client {
	group, err := loop.NewGroup(loop.Options{Loops: 1, Log: slog.Default()})
	testenv.Must(t, err)
	shared := cache.New(nil, nil)
	t.Cleanup(func() {
		group.Start()
		group.Stop()
		shared.Close()
	})
	route.Cache = &config.RouteCache{}
	route.Timeouts = config.Timeouts{Response: time.Hour, StreamIdle: time.Hour}
	plan := shared.NewPlan(cache.Source{Route: &route})
	shared.Install(config.Cache{Memory: 1 << 20, MaxObject: 1 << 20}, []*cache.Plan{plan})
	c := new(client)
	c.wrapper = shared.NewLocal(conn.NewLocal(group.Loops[0]), nil).Wrap(plan, c)
	c.request = backend.Request{Record: new(record.Request), Peer: new(conn.Peer), Stopwatch: c, Head: &message.Head{
		Method: []byte("GET"), Authority: []byte("example.com"), Target: []byte("/v1/orders/1234"),
		Fields: fields("Accept", "*/*", "Accept-Encoding", "gzip", "User-Agent", "test", "X-Forwarded-For", "10.0.0.1",
			"X-Forwarded-Proto", "http", "X-Forwarded-Host", "example.com", "Via", "1.1 fullbore"),
	}}
	c.get()
	return c
}

func fields(texts ...string) (fields []message.Field) {
	for i := 0; i < len(texts); i += 2 {
		fields = append(fields, message.NewField(texts[i], texts[i+1]))
	}
	return fields
}

func (c *client) get() { c.wrapper.Open(&c.request, c).Head(c.request.Head, true) }

func (c *client) Head(h *message.Head, _ bool) { c.status = h.Status }

func (c *client) Lap() {}

func (c *client) Open(_ *backend.Request, downstream conn.Stream) conn.Stream {
	return answer{downstream: downstream}
}

type answer struct {
	backend.Discard
	downstream conn.Stream
}

func (a answer) Head(*message.Head, bool) {
	a.downstream.Head(&message.Head{Status: 200, Length: 1024, Fields: fields("Server", "test", "Content-Type", "text/plain",
		"Cache-Control", "max-age=1000", "Vary", "Accept-Encoding", "ETag", `"v"`, "Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT")}, false)
	a.downstream.Data(make([]byte, 1024), true)
}

func TestHitsAllocateNothing(t *testing.T) {
	edits := config.HeaderEdits{Remove: []string{"Cookie"}, Set: map[string]string{"X-Host": "{{host}}"}}
	for _, route := range []config.Route{{}, {Compress: &config.Compress{}, RequestHeaders: edits}} {
		for _, test := range []struct {
			name, value string
			status      int
		}{
			{"Cookie", "a=b", 200},
			{"If-None-Match", `"v"`, 304},
			{"If-Modified-Since", "Mon, 01 Jan 2024 00:00:00 GMT", 304},
			{"Range", "bytes=1-2", 206},
		} {
			c := newClient(t, route)
			c.request.Head.Fields = append(c.request.Head.Fields, message.NewField(test.name, test.value))
			allocations := testing.AllocsPerRun(1000, c.get)
			if allocations > 0 || c.status != test.status || c.request.Record.Cache != record.CacheHit {
				t.Errorf("%v: a %v with status %d and %v allocations", test, c.request.Record.Cache, c.status, allocations)
			}
		}
	}
}

func BenchmarkHit(b *testing.B) {
	c := newClient(b, config.Route{})
	b.ReportAllocs()
	for b.Loop() {
		c.get()
	}
}
