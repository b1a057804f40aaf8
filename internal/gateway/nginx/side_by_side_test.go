package nginx_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"mime"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/gateway"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/nginx"
	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// Each file in testdata holds the inside of an http block as site.conf, the files that it names, and requests:
//
//	STATUS PORT METHOD host/target | Header: value | from ADDRESS | body SIZE | chunked | cert
//
// Both nginx and the imported file must answer with that status, and alike in all else. NGINX/OURS in place of STATUS
// is for a request on which they differ on purpose. The section losses lists what the import reports, by line.
func TestSideBySideWithNginx(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/*.txtar")
	testenv.Must(t, err)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar"), func(t *testing.T) {
			t.Parallel()
			files := map[string]string{}
			for _, file := range txtar.Parse([]byte(testenv.ReadFile(t, path))).Files {
				files[file.Name] = string(file.Data)
			}
			p := startPair(t, files)
			var losses []string
			for _, loss := range p.result.Losses {
				losses = append(losses, filepath.Base(loss.Place)+" "+loss.Directive)
			}
			if want := strings.FieldsFunc(files["losses"], isNewline); !slices.Equal(slices.Compact(losses), want) {
				t.Errorf("losses are %q, want %q", p.result.Losses, want)
			}
			for _, line := range strings.FieldsFunc(files["requests"], isNewline) {
				if !strings.HasPrefix(line, "#") {
					p.compare(line)
				}
			}
			if t.Failed() {
				t.Logf("%s", p.result.YAML)
			}
		})
	}
}

func isNewline(c rune) bool { return c == '\n' }

// A pair is nginx, and a gateway that runs the import of its file.
type pair struct {
	t      *testing.T
	result *nginx.Result
	// ports holds nginx's by their names in the file, and ours the gateway's address for each of those.
	ports, ours map[string]string
	client      testenv.Certificate
}

// placeholder is a port that nginx listens on, or a backend.
var placeholder = regexp.MustCompile(`<(port|backend):(\w+)>`)

var addresses atomic.Int32

const mainFile = `daemon off; master_process off; pid nginx.pid; error_log error.log;
events {}
http {
  access_log off;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  include mime.types;
  include site.conf;
}`

const mimeTypes = `types { text/html html htm; text/css css; text/javascript js; image/png png; text/plain txt; application/json json; }`

func startPair(t *testing.T, files map[string]string) *pair {
	program := testenv.Program(t, "nginx")
	if runtime.GOOS != "linux" {
		t.Skip("skipped: the clients need all of 127.0.0.0/8")
	}
	p := &pair{t: t, ports: map[string]string{}, ours: map[string]string{}, client: testenv.NewCertificate(t, "client")}
	dir := t.TempDir()
	files["nginx.conf"], files["mime.types"] = mainFile, mimeTypes
	files["clients.pem"] = testenv.ReadFile(t, p.client.CertFile)
	for _, name := range []string{"a.test", "b.test"} {
		certificate := testenv.NewCertificate(t, name)
		files[name+".pem"], files[name+".key"] = testenv.ReadFile(t, certificate.CertFile), testenv.ReadFile(t, certificate.KeyFile)
	}
	backends := map[string]string{}
	for name, text := range files {
		text = placeholder.ReplaceAllStringFunc(text, func(found string) string {
			kind, name, _ := strings.Cut(strings.Trim(found, "<>"), ":")
			switch {
			case kind == "backend" && backends[name] == "":
				backends[name] = startBackend(t, name)
			case kind == "port" && p.ports[name] == "":
				// Nothing else binds this address, so the port stays free until nginx takes it.
				_, port, _ := net.SplitHostPort(testenv.FreeAddress(t))
				p.ports[name] = fmt.Sprintf("127.0.1.%d:%s", 1+addresses.Add(1)%250, port)
			}
			return map[string]string{"backend": backends[name], "port": p.ports[name]}[kind]
		})
		testenv.WriteFile(t, dir, name, text)
	}
	p.startNginx(program, dir)
	p.startGateway(dir)
	return p
}

func (p *pair) startNginx(program, dir string) {
	cmd := exec.Command(program, "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	testenv.Must(p.t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	p.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-exited
	})
	testenv.Eventually(p.t, "nginx has started", func() bool {
		select {
		case <-exited:
			log, _ := os.ReadFile(filepath.Join(dir, "error.log"))
			p.t.Fatalf("nginx: %s%s", &stderr, log)
		default:
		}
		_, err := os.Stat(filepath.Join(dir, "nginx.pid"))
		return err == nil
	})
}

func (p *pair) startGateway(dir string) {
	var err error
	p.result, err = nginx.Import(filepath.Join(dir, "nginx.conf"), dir)
	testenv.Must(p.t, err)
	cfg, err := config.Load(testenv.WriteFile(p.t, dir, "fullbore.yaml", string(p.result.YAML)))
	if err != nil {
		p.t.Fatalf("%v\n%s", err, p.result.YAML)
	}
	var theirs []string
	for i := range cfg.Listen {
		theirs = append(theirs, cfg.Listen[i].Address)
		cfg.Listen[i].Address = "127.0.0.1:0"
	}
	g, err := gateway.Start(cfg, gateway.Options{Options: loop.Options{Loops: 1, Log: slog.New(slog.DiscardHandler)}})
	testenv.Must(p.t, err)
	p.t.Cleanup(func() { g.Close() })
	for i, address := range g.Addresses() {
		p.ours[theirs[i]] = address.String()
	}
}

// A received is what a backend got. It answers with it.
type received struct {
	Backend, Method, Target, Host string
	Headers                       map[string]string
	BodySize                      int64
	Chunked                       bool
}

// startBackend starts a server that reports its requests. Called auth, it lets in the token "good". Called down, it is.
func startBackend(t *testing.T, name string) string {
	if name == "down" {
		return "127.0.0.1:1"
	}
	listener := testenv.Listen(t)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		got := received{name, r.Method, r.RequestURI, r.Host, map[string]string{}, size, r.TransferEncoding != nil}
		for key, values := range r.Header {
			if strings.HasPrefix(key, "X-") || key == "Authorization" || key == "Cookie" || key == "Upgrade" {
				got.Headers[key] = strings.Join(values, ", ")
			}
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Powered-By", "backend")
		switch {
		case name == "auth" && r.Header.Get("X-Token") != "good":
			w.WriteHeader(http.StatusUnauthorized)
			return
		case name == "auth":
			w.Header().Set("X-User", "asked "+r.URL.Path+" about "+r.Header.Get("X-Original-Uri"))
		case strings.HasSuffix(r.URL.Path, "/moved"):
			w.Header().Set("Location", "http://"+r.Host+r.URL.Path+"/here")
			w.WriteHeader(http.StatusFound)
		}
		_ = json.NewEncoder(w).Encode(got)
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String()
}

// An answer is what a client sees, less what may differ.
type answer struct {
	Status      int
	Certificate string
	Headers     map[string]string
	Body        string
	Received    received
}

func (p *pair) compare(line string) {
	p.t.Helper()
	statuses, request, _ := strings.Cut(line, " ")
	wantTheirs, wantOurs, differ := strings.Cut(statuses, "/")
	theirs, ours := p.ask(request)
	switch {
	case differ && (strconv.Itoa(theirs.Status) != wantTheirs || strconv.Itoa(ours.Status) != wantOurs):
		p.t.Errorf("%s: nginx gave %d, and the gateway %d", line, theirs.Status, ours.Status)
	case !differ && (strconv.Itoa(theirs.Status) != wantTheirs || fmt.Sprint(theirs) != fmt.Sprint(ours)):
		p.t.Errorf("%s:\n  nginx %+v\ngateway %+v", line, theirs, ours)
	}
}

func (p *pair) ask(request string) (theirs, ours answer) {
	p.t.Helper()
	port, _, _ := strings.Cut(request, " ")
	theirs, ours = p.send(p.ports[port], request), p.send(p.ours[p.ports[port]], request)
	// The gateway always sends these, and nginx only when told to.
	for _, name := range []string{"X-Forwarded-For", "X-Forwarded-Proto", "X-Forwarded-Host"} {
		if theirs.Received.Headers[name] == "" {
			delete(ours.Received.Headers, name)
		}
	}
	if isOwnPage := strings.Contains(theirs.Body, "<center>nginx") || theirs.Body == ""; isOwnPage && theirs.Status >= http.StatusMultipleChoices {
		theirs.Body, ours.Body = "", ""
	}
	if theirs.Status >= http.StatusBadRequest { // where the gateway's errors say no-store, and add_header needs "always"
		theirs.Headers, ours.Headers = nil, nil
	}
	if ours.Headers["Cache-Control"] == "no-cache" && theirs.Headers["Cache-Control"] == "" { // a fallback page
		delete(ours.Headers, "Cache-Control")
	}
	return theirs, ours
}

func (p *pair) send(address, line string) answer {
	p.t.Helper()
	options := strings.Split(line, " | ")
	words := strings.Fields(options[0])
	host, target, _ := strings.Cut(words[2], "/")
	_, port, _ := net.SplitHostPort(p.ports[words[0]])
	scheme := "http"
	if strings.HasPrefix(words[0], "tls") {
		scheme = "https"
	}
	request, err := http.NewRequest(words[1], scheme+"://"+host+":"+port+"/"+target, nil)
	testenv.Must(p.t, err)
	var dialer net.Dialer
	transport := &http.Transport{
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, network, address)
		},
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true, DisableCompression: true,
		ExpectContinueTimeout: gatewaytest.Patience,
	}
	for _, option := range options[1:] {
		switch key, value, _ := strings.Cut(option, " "); key {
		case "from":
			dialer.LocalAddr = &net.TCPAddr{IP: net.ParseIP(value)}
		case "body":
			request.ContentLength, _ = strconv.ParseInt(value, 10, 64)
			request.Body = io.NopCloser(bytes.NewReader(make([]byte, request.ContentLength)))
			request.Header.Set("Expect", "100-continue") // or a refusal could reset the connection
		case "chunked":
			request.ContentLength = -1
		case "cert":
			transport.TLSClientConfig.Certificates = []tls.Certificate{p.client.Certificate}
		default:
			request.Header.Add(strings.TrimSuffix(key, ":"), value)
		}
	}
	ctx, cancel := context.WithTimeout(p.t.Context(), gatewaytest.Patience)
	defer cancel()
	response, err := transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		p.t.Fatalf("%s to %s: %v", line, address, err)
	}
	defer response.Body.Close()
	return p.read(request, response)
}

var comparedHeader = regexp.MustCompile(`^(X-|Access-Control-|Strict-|Cache-Control|Content-(Encoding|Security|Range)|Set-Cookie)`)

func (p *pair) read(request *http.Request, response *http.Response) answer {
	a := answer{Status: response.StatusCode, Headers: map[string]string{}}
	if response.TLS != nil {
		a.Certificate = response.TLS.PeerCertificates[0].Subject.CommonName
	}
	for _, name := range slices.Sorted(maps.Keys(response.Header)) {
		if comparedHeader.MatchString(name) {
			a.Headers[name] = strings.Join(response.Header[name], ", ")
		}
	}
	if location, err := request.URL.Parse(response.Header.Get("Location")); err == nil && response.Header["Location"] != nil {
		a.Headers["Location"] = location.String()
	}
	var body io.Reader = response.Body
	var err error
	if response.Header.Get("Content-Encoding") == "gzip" {
		body, err = gzip.NewReader(body)
		testenv.Must(p.t, err)
	}
	text, err := io.ReadAll(body)
	testenv.Must(p.t, err)
	if len(text) > 0 && a.Status < http.StatusMultipleChoices {
		a.Headers["Content-Type"], _, _ = mime.ParseMediaType(response.Header.Get("Content-Type"))
	}
	if json.Unmarshal(text, &a.Received) != nil || a.Received.Backend == "" {
		a.Body = string(text)
	}
	return a
}
