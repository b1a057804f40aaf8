package gateway_test

import (
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/fullbore-go/fullbore/frame"
	"github.com/fullbore-go/fullbore/gateway"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A stuckHandler never returns from a record, for as long as its test lasts.
type stuckHandler struct {
	t      *testing.T
	called atomic.Bool
}

func (h *stuckHandler) WithAttrs([]slog.Attr) slog.Handler     { return h }
func (h *stuckHandler) WithGroup(string) slog.Handler          { return h }
func (*stuckHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h *stuckHandler) Handle(context.Context, slog.Record) error {
	h.called.Store(true)
	<-h.t.Context().Done()
	return nil
}

func TestAGatewayDoesNotWaitForItsProgramsLog(t *testing.T) {
	cfg, err := gateway.Load(testenv.TempFile(t, "fullbore.yaml", `
listen: 127.0.0.1:0
upstreams: {down: {servers: ["http://`+testenv.FreeAddress(t)+`"]}}
routes: {upstream: down}`))
	testenv.Must(t, err)
	log := &stuckHandler{t: t}
	g, err := gateway.Start(cfg, &gateway.Options{Log: slog.New(log), Loops: 1})
	testenv.Must(t, err)
	gt.New(t).Dial(g.Addresses()[0].String()).Send("GET / HTTP/1.1\r\nHost: a\r\n\r\n").Reply().WantStatus(http.StatusBadGateway)
	testenv.Eventually(t, "the server's failure is logged", log.called.Load)
	testenv.Must(t, g.Reload(cfg))
	testenv.Must(t, g.Shutdown(t.Context()))
}

func TestAFrameServerDoesNotWaitForItsProgramsLog(t *testing.T) {
	log := &stuckHandler{t: t}
	server, err := frame.Listen("127.0.0.1:0", func(*frame.Request) frame.Reply { return frame.Reply{} }, &frame.ServerOptions{Log: slog.New(log)})
	testenv.Must(t, err)
	client := gt.New(t).Dial(server.Addr().String()).Send("this is no frame")
	_, _ = client.Rest()
	testenv.Must(t, client.Close())
	testenv.Eventually(t, "the bad input is logged", log.called.Load)
	testenv.Must(t, server.Shutdown(t.Context()))
}
