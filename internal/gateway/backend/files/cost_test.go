package files_test

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/memory"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/files"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A client asks a files backend directly, on a loop that it turns by hand.
type client struct {
	backend.Discard
	group   *loop.Group
	local   *files.Local
	backend backend.Backend
	request backend.Request
	status  int
	ended   bool
}

func newClient(t testing.TB, settings config.Files) *client {
	group, err := loop.NewGroup(loop.Options{Loops: 1, Log: slog.Default()})
	testenv.Must(t, err)
	t.Cleanup(func() {
		group.Start()
		group.Stop()
	})
	c := &client{group: group, local: files.NewLocal(conn.NewLocal(group.Loops[0]))}
	unguarded := func(*backend.Request, backend.URL) files.Guard { return files.Guard{} }
	c.backend = c.local.Backend(files.NewPlan(&config.Route{Files: &settings}, nil, nil), unguarded, nil)
	c.request = backend.Request{Record: new(record.Request), Head: &message.Head{Method: []byte("GET")}}
	return c
}

func (c *client) get(target []byte, fields ...message.Field) (status int) {
	c.ended = false
	c.request.Text = c.request.Text[:0]
	c.request.Head.Target = target
	c.request.Head.Fields = fields
	c.backend.Open(&c.request, c).Head(c.request.Head, true)
	for !c.ended {
		c.group.Loops[0].Turn(loop.Never)
	}
	return c.status
}

func (c *client) Head(h *message.Head, end bool) {
	c.status = h.Status
	c.ended = end
}

func (c *client) Data(_ []byte, end bool) bool {
	c.ended = end
	return true
}

func TestCachedAnswersAllocateNothing(t *testing.T) {
	root := newFolder(t, map[string]string{"index.html": "home", "assets/a long name for a script of the app.js": "plain", "index.html.gz": "gzip"})
	for _, test := range []struct {
		target, name, value string
		status              int
	}{
		{"/assets/a%20long%20name%20for%20a%20script%20of%20the%20app.js", "Accept", "*/*", 200},
		{"/", "Accept-Encoding", "gzip, br", 200},
		{"/users/7", "If-Modified-Since", date(0), 304},
		{"/", "If-None-Match", "*", 304},
		{"/", "Range", "bytes=1-2", 206},
		{"/.env", "Accept", "*/*", 404},
	} {
		c := newClient(t, config.Files{Root: root.path, Fallback: "/index.html"})
		target, fields := []byte(test.target), []message.Field{message.NewField(test.name, test.value)}
		allocations := testing.AllocsPerRun(1000, func() { c.get(target, fields...) })
		if allocations > 0 || c.status != test.status {
			t.Errorf("%v: status %d, with %v allocations", test, c.status, allocations)
		}
	}
}

func TestCacheIsBounded(t *testing.T) {
	root := newFolder(t, map[string]string{"a": pattern(1, files.MaxHeld)})
	c := newClient(t, config.Files{Root: root.path})
	for i := range 140 {
		root.link(fmt.Sprint(i), "a")
		if status := c.get(fmt.Append(nil, "/", i)); status != 200 {
			t.Fatalf("got %d", status)
		}
	}
	if size := c.local.CacheSize(); size < 16<<20 || size > 32<<20 {
		t.Errorf("the cache holds %d bytes", size)
	}

	// The real heap could wake the shedder, whose goroutine would race with this one on the loop.
	budget := memory.New(memory.Options{Log: slog.New(slog.DiscardHandler), Heap: func() int64 { return 16 << 20 }})
	defer budget.Close()
	budget.SetLimit(64 << 20)
	c.group.UseBudget(budget)
	if status, size := c.get([]byte("/a")), c.local.CacheSize(); status != 200 || size >= 16<<20 {
		t.Errorf("under a budget of 64 MiB the status is %d, and the cache holds %d bytes", status, size)
	}
}

func BenchmarkHotFile(b *testing.B) {
	root := newFolder(b, map[string]string{"v1/orders/1234": pattern(1, 1024)})
	c, target := newClient(b, config.Files{Root: root.path}), []byte("/v1/orders/1234")
	b.ReportAllocs()
	for b.Loop() {
		c.get(target)
	}
}
