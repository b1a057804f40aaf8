package relay_test

import (
	"sync/atomic"
	"testing"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/testkit/frametest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestBackupsAndDrainingOnRelays(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"frame", "tcp"} {
		var served [2]atomic.Int64
		var addresses [2]string
		for i := range addresses {
			addresses[i] = plain.Serve(t, func(c *frametest.Conn) {
				for m, err := c.Receive(); err == nil; m, err = c.Receive() {
					served[i].Add(1)
					c.Send(plain.Answer(m))
				}
			}).Address
		}
		g := setup{protocol: protocol, servers: addresses[:1]}.start(t)
		first, second, down := protocol+"://"+addresses[0], protocol+"://"+addresses[1], protocol+"://"+testenv.FreeAddress(t)
		for i, step := range []struct {
			servers []config.Server
			want    int
		}{
			{[]config.Server{{URL: first}, {URL: second, Backup: true}}, 0},
			{[]config.Server{{URL: down}, {URL: second, Backup: true}}, 1},
			{[]config.Server{{URL: first}, {URL: second, Drain: true}}, 0},
			{[]config.Server{{URL: first, Drain: true}, {URL: second}}, 1},
		} {
			testenv.Must(t, g.SetServers("u", step.servers))
			before := served[step.want].Load()
			for range 10 {
				c := plain.Dial(t, g.address)
				c.Submit(1, "")
				c.Expect(t, submit, 1, 0)
			}
			if got := served[step.want].Load() - before; got != 10 {
				t.Errorf("%s, step %d: server %d got %d of 10 requests", protocol, i, step.want, got)
			}
		}
	}
}
