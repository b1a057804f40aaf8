package gateway_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/http2"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func withTrailer(r *http.Request) *http.Request {
	r.Trailer = http.Header{"X-Sum": {"1"}}
	return r
}

// nginx announces no limit, and ends the connection at a large field or at trailers.
func TestUnusualRequestCannotSpoilASharedConnection(t *testing.T) {
	gt.Each(t, toH2, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		g := s.Before(b)
		bystander := post(g, "/")
		shared := b.AcceptFrames()
		kept := shared.Expect(http2.FrameHeaders).Stream
		send := func(sizes ...int) func() gt.Reply {
			var fields []string
			for _, size := range sizes {
				fields = append(fields, "X-Large: "+strings.Repeat("x", size))
			}
			return g.Go(g.Request("POST", "/", nil, fields...))
		}

		wait := send(7000, 7000)
		alone := b.AcceptFrames()
		answer(alone, alone.Expect(http2.FrameHeaders).Stream, "alone")
		wait().Want(200, "alone")

		wait = send(7000, 7000)
		answer(shared, shared.Expect(http2.FrameHeaders).Stream, "proven")
		wait().Want(200, "proven")

		wait = g.Go(withTrailer(g.Request("POST", "/", io.MultiReader(strings.NewReader("x")))))
		stream := alone.Expect(http2.FrameHeaders).Stream
		alone.Expect(http2.FrameData)
		alone.Expect(http2.FrameHeaders, "x-sum: 1")
		answer(alone, stream, "trailers")
		wait().Want(200, "trailers")

		wait = send(9000)
		testenv.Must(t, alone.WriteGoAway(alone.Expect(http2.FrameHeaders).Stream, http2.ErrCodeEnhanceYourCalm, nil))
		alone.Wire.CloseWrite()
		wait().WantStatus(502)
		answer(shared, kept, "untouched")
		bystander().Want(200, "untouched")
	})
}

func TestUpgradesCannotTakeAGRPCServerOutOfService(t *testing.T) {
	gt.Each(t, []gt.Pair{{Client: gt.H1, Server: gt.H2}, {Client: gt.H1, Server: gt.H2TLS}}, func(t *testing.T, s *gt.Setup) {
		g := s.Start("upstreams: {app: {%s}}", gt.Servers(s.GRPCBackend(&gt.Service{}), s.GRPCBackend(&gt.Service{})))
		for range 20 {
			g.Get("/", "Connection: Upgrade", "Upgrade: websocket").WantStatus(http.StatusBadGateway)
		}
		equal(t, "the log", g.Log(), "")
	})
}
