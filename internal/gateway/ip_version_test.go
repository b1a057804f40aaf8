package gateway_test

import (
	"net"
	"testing"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/gateway"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// The test holds the port for the other version of IP, which a listener for both could not share.
func TestListenerForOneVersionOfIP(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		probe, err := net.Listen("tcp6", "[::1]:0")
		if err != nil {
			t.Skip("skipped: this machine has no IPv6")
		}
		probe.Close()
		for _, c := range []struct{ network, own, other string }{{"tcp4", "127.0.0.1", "::1"}, {"tcp6", "::1", "127.0.0.1"}} {
			_, port, _ := net.SplitHostPort(testenv.FreeAddress(t))
			other, err := net.Listen("tcp", net.JoinHostPort(c.other, port))
			testenv.Must(t, err)
			defer other.Close()
			cfg := s.Config("routes: {respond: 204}")
			cfg.Listen[0].Address = c.network + "/:" + port
			g, err := gateway.Start(cfg, gateway.Options{Options: loop.Options{Loops: 1, Driver: s.Driver}})
			testenv.Must(t, err)
			defer g.Close()
			conn, err := net.Dial("tcp", net.JoinHostPort(c.own, port))
			testenv.Must(t, err)
			conn.Close()
		}
	})
}
