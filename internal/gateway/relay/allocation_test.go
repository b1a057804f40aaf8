package relay_test

import (
	"io"
	"runtime"
	"testing"

	"github.com/fullbore-go/fullbore/frame"
	"github.com/fullbore-go/fullbore/internal/load/loadtest"
)

// The load tester, the gateway and the server all run in this process, so the count covers each of them.
// The test is not parallel, since other tests would add to it.
func TestFramesAllocateNothingPerMessage(t *testing.T) {
	const messages = 200_000
	server, err := frame.Listen("127.0.0.1:0", func(*frame.Request) frame.Reply { return frame.Reply{} }, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	g := setup{servers: []string{server.Addr().String()}}.start(t)
	subject, err := loadtest.Request{Body: "hi"}.Subject(t.Context(), "frame://"+g.address)
	if err != nil {
		t.Fatal(err)
	}
	options := loadtest.Options{Load: loadtest.Load{Connections: []int{1}, Streams: []int{256}, Requests: messages}}

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	sweep, err := options.Run(t.Context(), subject, io.Discard)
	runtime.ReadMemStats(&after)

	if err != nil {
		t.Fatal(err)
	}
	if succeeded := sweep.Runs[0].Succeeded; succeeded != messages {
		t.Fatalf("%d of %d messages succeeded", succeeded, messages)
	}
	if allocations := after.Mallocs - before.Mallocs; allocations > messages/10 { // setting up takes some
		t.Errorf("%d messages took %d allocations", messages, allocations)
	}
}
