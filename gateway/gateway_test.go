package gateway_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/fullbore-go/fullbore/gateway"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestAFileAndAHandlerMakeOneGateway(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fullbore.yaml")
	testenv.Must(t, os.WriteFile(path, []byte("listen: 127.0.0.1:0\nroutes: {respond: {body: file}}\n"), 0o600))
	cfg, err := gateway.Load(path)
	testenv.Must(t, err)
	cfg.Routes = append(cfg.Routes, gateway.Route{Match: gateway.Match{Path: "/go"}, Handler: gt.Say("handler")})
	g, err := gateway.Start(cfg, nil)
	testenv.Must(t, err)
	defer g.Close()
	cfg.Routes[0].Respond.Body = "changed" // the gateway has its own copy
	for path, want := range map[string]string{"/": "file", "/go": "handler"} {
		gt.New(t).Dial(g.Addresses()[0].String()).Send("GET "+path+" HTTP/1.1\r\nHost: a\r\n\r\n").Reply().Want(http.StatusOK, want)
	}
}

func TestAShutdownThatIsCutShortWrapsItsContextsError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	g, err := gateway.Start(handlerConfig(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})), nil)
	testenv.Must(t, err)
	gt.New(t).Dial(g.Addresses()[0].String()).Send("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	<-ctx.Done()
	if err := g.Shutdown(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAClosedGatewayTakesEveryCall(t *testing.T) {
	cfg := handlerConfig(http.NotFoundHandler())
	g, err := gateway.Start(cfg, nil)
	testenv.Must(t, err)
	g.Close()
	g.Close()
	testenv.Must(t, g.Shutdown(t.Context()))
	if g.Reload(cfg) == nil || g.Reload(nil) == nil {
		t.Error("a reload succeeded")
	}
}
