package gatewaytest

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/logqueue"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/gateway"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A Gateway is a running gateway, and a client of its first listener.
type Gateway struct {
	*gateway.Gateway
	Address, URL string
	// Client speaks the Setup's protocol. It adds no compression and follows no redirect.
	Client *http.Client

	setup  Setup
	t      testing.TB
	log    transcript
	logger *slog.Logger // that writes to log
}

// Config loads a file that is formatted as by Sprintf. The file may be indented with tabs, and gets
// what it lacks of these: a listener called main, an admin port, and one route to the upstream app.
func (s *Setup) Config(format string, args ...any) *config.Config {
	s.t.Helper()
	text := regexp.MustCompile(`(?m)^\t+`).ReplaceAllString(fmt.Sprintf(format, args...), "")
	for key, value := range map[string]string{"listen": "{" + s.Listener() + "}", "admin": "127.0.0.1:0", "routes": "{upstream: app}"} {
		if !strings.Contains("\n"+text, "\n"+key+":") {
			text += "\n" + key + ": " + value
		}
	}
	path := testenv.TempFile(s.t, "fullbore.yaml", text)
	cfg, err := config.Load(path)
	if err != nil {
		s.t.Fatalf("%v\n%s", err, text)
	}
	return cfg
}

// Listener is the keys of the listener main, to go inside { }.
func (s *Setup) Listener() string {
	keys := `name: main, address: "127.0.0.1:0"`
	if s.Client.IsTLS() {
		keys += fmt.Sprintf(", tls: {cert: %q, key: %q}", s.Certificate.CertFile, s.Certificate.KeyFile)
	}
	return keys
}

// Start runs a gateway from Config(format, args...). The test fails if the gateway logs a panic.
func (s *Setup) Start(format string, args ...any) *Gateway {
	s.t.Helper()
	g := &Gateway{setup: *s, t: s.t}
	g.logger = logqueue.Wrap(slog.New(slog.NewTextHandler(&g.log, nil)))
	options := loop.Options{Loops: s.Loops, Driver: s.Driver, Log: g.logger}
	var err error
	g.Gateway, err = gateway.Start(s.Config(format, args...), gateway.Options{Options: options, Resolver: s.Resolver})
	testenv.Must(s.t, err)
	g.Address = g.Addresses()[0].String()
	g.URL = "http://" + g.Address
	if s.Client.IsTLS() {
		g.URL = "https://" + g.Address
	}
	g.Client = g.NewClient()
	s.t.Cleanup(func() {
		g.Close()
		if log := g.Log(); strings.Contains(log, "panic") || s.t.Failed() && log != "" {
			s.t.Errorf("the gateway logged:\n%s", log)
		}
	})
	return g
}

// Before starts a gateway that sends everything to one backend.
func (s *Setup) Before(b *Backend) *Gateway {
	s.t.Helper()
	return s.Start("upstreams: {app: {%s}}", b)
}

// Proxy starts a gateway that sends everything to a handler.
func (s *Setup) Proxy(handler http.HandlerFunc) *Gateway {
	s.t.Helper()
	return s.Before(s.Backend(handler))
}

// NewClient is like Client, with connections of its own.
func (g *Gateway) NewClient() *http.Client {
	transport := &http.Transport{
		Protocols: g.setup.Client.only(), TLSClientConfig: &tls.Config{RootCAs: g.setup.Certificate.Roots},
		DisableCompression: true, MaxIdleConnsPerHost: 1000, ExpectContinueTimeout: 2 * Patience,
	}
	g.t.Cleanup(transport.CloseIdleConnections)
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: transport, Timeout: 3 * Patience, CheckRedirect: stay}
}

func (p Protocol) only() *http.Protocols {
	var set http.Protocols
	set.SetHTTP1(!p.IsH2())
	set.SetHTTP2(p == H2TLS)
	set.SetUnencryptedHTTP2(p == H2)
	return &set
}

// Admin gets a path from the admin port.
func (g *Gateway) Admin(path string) Reply {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}, Timeout: Patience}
	return readReply(g.t)(client.Get(fmt.Sprintf("http://127.0.0.1:%d%s", g.AdminAddress().Port(), path))) //nolint:bodyclose // readReply does
}

// Metric sums the series of fullbore_NAME that have all the labels given, each as key=value.
func (g *Gateway) Metric(name string, labels ...string) (sum float64) {
	g.t.Helper()
	for line := range strings.Lines(g.Admin("/metrics").WantStatus(http.StatusOK).Body) {
		rest, wanted := strings.CutPrefix(line, "fullbore_"+name)
		wanted = wanted && (rest[0] == '{' || rest[0] == ' ')
		for _, label := range labels {
			key, value, _ := strings.Cut(label, "=")
			wanted = wanted && strings.Contains(rest, key+"="+strconv.Quote(value))
		}
		if wanted {
			value, err := strconv.ParseFloat(strings.TrimSpace(rest[strings.LastIndexByte(rest, ' '):]), 64)
			testenv.Must(g.t, err)
			sum += value
		}
	}
	return sum
}

// AwaitMetric waits until a Metric has a value.
func (g *Gateway) AwaitMetric(want float64, name string, labels ...string) {
	g.t.Helper()
	deadline := time.Now().Add(Patience)
	for got := g.Metric(name, labels...); got != want; got = g.Metric(name, labels...) {
		if time.Now().After(deadline) {
			g.t.Fatalf("%s%v is %v, want %v", name, labels, got, want)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Log is what the gateway has logged so far.
func (g *Gateway) Log() string {
	logqueue.Flush(g.logger)
	g.log.mu.Lock()
	defer g.log.mu.Unlock()
	return g.log.text.String()
}

type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *transcript) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}
