package relay_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/frametest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestFramesAndTunnelsCountForTheirServers(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"frame", "tcp"} {
		closed, backend := testenv.FreeAddress(t), plain.Serve(t, frametest.Echo)
		g := setup{protocol: protocol, servers: []string{closed, backend.Address}, upstream: "balance: round_robin"}.start(t)
		c := plain.Dial(t, g.address)
		c.Submit(1, "x")
		_, err := c.Receive()
		testenv.Must(t, err)

		var document struct {
			Servers []struct {
				Requests, Failed int
				P99              float64 `json:"p99_ms"`
				LastError        string  `json:"last_error"`
			}
		}
		testenv.Must(t, json.Unmarshal([]byte(g.adminPage(t, "/servers")), &document))
		bad, good := document.Servers[0], document.Servers[1]
		if bad.Failed != 1 || !strings.Contains(bad.LastError, "refused") || good.Requests != 1 || good.Failed != 0 || good.P99 == 0 {
			t.Errorf("%s: %+v", protocol, document.Servers)
		}
	}
}
