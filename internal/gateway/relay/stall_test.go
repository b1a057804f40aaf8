package relay_test

import (
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/frametest"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestSlowServerThatStopsAtTheEndOfInputLosesNothing(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]setup{"plain": {}, "with a log-in": {listener: "auth: none", upstream: "credential: x"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			backend := plain.Serve(t, func(c *frametest.Conn) {
				for m, err := c.Receive(); err == nil; m, err = c.Receive() {
					time.AfterFunc(1500*time.Millisecond, func() { c.Send(plain.Answer(m)) })
				}
			})
			s.servers = []string{backend.Address}
			c := plain.Dial(t, s.start(t).address)
			c.Submit(1, "")
			c.CloseWrite() // nor is a client's end passed on
			c.Expect(t, submit, 1, 0)
		})
	}
}

func TestTimeoutNamesStallTimeout(t *testing.T) {
	t.Parallel()
	g := gt.New(t).Start(`listen: {address: "127.0.0.1:0", protocol: frame, upstream: u}
		routes: []
		upstreams: {u: {servers: ["frame://%s"], timeouts: {response: 200ms}}}`, plain.Serve(t, frametest.Hoard).Address)
	c := plain.Dial(t, g.Address)
	c.Submit(1, "")
	c.Expect(t, submit, 1, unknown)
	testenv.Eventually(t, "the log names the key", func() bool { return strings.Contains(g.Log(), "set stall_timeout") })
}
