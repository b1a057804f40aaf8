package relay_test

import (
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/gateway"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/testkit/frametest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A setup is a gateway with one listener and one upstream, each with these further keys.
type setup struct {
	protocol, scheme   string // frame unless set
	listener, upstream string
	dialect            *frametest.Dialect
	servers            []string
	accessLog          string // a path, or empty
}

func (s setup) load(t *testing.T) (*config.Config, error) {
	t.Helper()
	if s.protocol == "" {
		s.protocol = "frame"
	}
	if s.scheme == "" {
		s.scheme = s.protocol
	}
	if s.dialect != nil && s.dialect.Layout != "" {
		s.listener = "layout: '" + s.dialect.LayoutFile(t) + "', " + s.listener
	}
	text := "admin: 127.0.0.1:0\nlisten: {address: '127.0.0.1:0', name: in, upstream: u, protocol: " + s.protocol + ", " + s.listener + "}\n" +
		"upstreams:\n  u: {servers: ['" + s.scheme + "://" + strings.Join(s.servers, "', '"+s.scheme+"://") + "'], " + s.upstream + "}\n"
	if s.accessLog != "" {
		text += "access_log: '" + s.accessLog + "'\n"
	}
	return config.Load(testenv.TempFile(t, "fullbore.yaml", text))
}

type running struct {
	*gateway.Gateway
	address string
}

func (s setup) start(t *testing.T) running {
	t.Helper()
	cfg, err := s.load(t)
	if err != nil {
		t.Fatal(err)
	}
	g, err := gateway.Start(cfg, gateway.Options{Options: loop.Options{Loops: 1, Log: slog.New(slog.DiscardHandler)}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Close)
	return running{g, g.Addresses()[0].String()}
}

func (g running) reload(t *testing.T, s setup) {
	t.Helper()
	if err := g.Reload(func() (*config.Config, error) { return s.load(t) }); err != nil {
		t.Fatal(err)
	}
}

func (g running) adminPage(t *testing.T, path string) string {
	t.Helper()
	reply, err := http.Get("http://" + g.AdminAddress().String() + path)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return string(text)
}

// metric is the value of a series, or empty.
func (g running) metric(t *testing.T, series string) string {
	t.Helper()
	_, rest, _ := strings.Cut(g.adminPage(t, "/metrics"), "\nfullbore_"+series+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func TestBadConfigurationsNameTheirFault(t *testing.T) {
	servers := []string{"127.0.0.1:1"}
	for want, s := range map[string]setup{
		"would lend to anyone":            {upstream: "credential: secret"},
		"write none, or":                  {listener: "auth: hunter2", upstream: "credential: secret"},
		"auth is empty":                   {listener: "auth: {credentials: []}", upstream: "credential: secret"},
		"credential 1 is empty":           {listener: "auth: {credentials: ['']}"},
		"credential is empty":             {upstream: "credential: ''"},
		"must start with frame://":        {scheme: "http"},
		"needs protocol: frame or tcp":    {protocol: "http", scheme: "frame"},
		"auth needs protocol: frame":      {protocol: "tcp", listener: "auth: none"},
		"needs frame:// servers":          {protocol: "tcp", upstream: "credential: secret"},
		"retry is for HTTP servers":       {upstream: "retry: {attempts: 2}"},
		"checked by connecting":           {upstream: "health: /healthz"},
		"only by client_ip":               {upstream: "balance: hash, hash_by: path"},
		"from the header's 13 bytes":      {listener: "max_frame_size: 12"},
		"cannot read the layout":          {listener: "layout: missing.yaml"},
		"the gateway does not translate":  {dialect: frametest.SMPP, upstream: "layout: '" + frametest.Little.LayoutFile(t) + "'"},
		"frame:// has no usual port":      {servers: []string{"localhost"}},
		`unknown protocol "frames"; did `: {protocol: "frames"},
	} {
		if s.servers == nil {
			s.servers = servers
		}
		if _, err := s.load(t); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
