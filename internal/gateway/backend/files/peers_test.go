package files_test

import (
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/gateway/backend/files"
	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A probe is a request's headers, in which TAG stands for the server's own ETag.
type probe []string

func date(offset time.Duration) string { return longAgo.Add(offset).Format(http.TimeFormat) }

// agreed are the requests that nginx and net/http answer alike.
var agreed = []probe{
	{},
	{"Range: bytes=0-0"}, {"Range: bytes=10-"}, {"Range: bytes=-10"}, {"Range: bytes=-99999999"}, {"Range: bytes=5-99999999"},
	{"Range: bytes=0-4, 100-70000,-3"}, {"Range: bytes=0-4,99999999-"}, {"Range: bytes=0-,0-"},
	{"Range: bytes=99999999-"}, {"Range: bytes=9-3"}, {"Range: bytes=x"}, {"Range: bytes=-"},
	{"Range: bytes=0-4", "If-Range: TAG"}, {"Range: bytes=0-4", "If-Range: W/TAG"}, {"Range: bytes=0-4", `If-Range: "other"`},
	{"Range: bytes=0-4", "If-Range: " + date(0)}, {"Range: bytes=0-4", "If-Range: " + date(time.Hour)},
	{"If-None-Match: TAG"}, {"If-None-Match: W/TAG"}, {`If-None-Match: "a", TAG`}, {"If-None-Match: *"}, {`If-None-Match: "other"`},
	{"If-None-Match: TAG", "Range: bytes=0-4"}, {`If-None-Match: "other"`, "If-Modified-Since: " + date(0)},
	{"If-Modified-Since: " + date(0)}, {"If-Modified-Since: " + date(-time.Second)}, {"If-Modified-Since: nonsense"},
	{"If-Modified-Since: " + longAgo.Format(time.ANSIC)},
	{"If-Match: TAG"}, {"If-Match: W/TAG"}, {"If-Match: *"}, {`If-Match: "other"`},
	{"If-Unmodified-Since: " + date(0)}, {"If-Unmodified-Since: " + date(-time.Second)},
}

func peerFolder(t *testing.T) folder {
	return newFolder(t, map[string]string{"small.png": pattern(1, 100_000), "large.png": pattern(2, files.MaxHeld+100_000)})
}

func TestAnswersAsNetHTTP(t *testing.T) {
	s, root := setUp(t), peerFolder(t)
	peer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"tag"`)
		http.ServeFile(w, r, root.at(r.URL.Path))
	}))
	defer peer.Close()
	compare(t, s.Start("routes: {files: %q}", root), peer.URL, append([]probe{
		{"If-Modified-Since: " + date(time.Hour)}, {"If-None-Match: TAG", "If-Modified-Since: " + date(-time.Hour)},
		{"If-Match: TAG", "If-Unmodified-Since: " + date(-time.Hour)}, {"If-Unmodified-Since: nonsense"},
	}, agreed...))
}

func TestAnswersAsNginx(t *testing.T) {
	s, root, address := setUp(t), peerFolder(t), testenv.FreeAddress(t)
	user := ""
	if os.Geteuid() == 0 {
		user = "user root;"
	}
	dir := t.TempDir()
	file := testenv.WriteFile(t, dir, "nginx.conf", fmt.Sprintf(`daemon off; master_process off; %s pid nginx.pid; events {}
		http {
			access_log off; types { image/png png; }
			client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; scgi_temp_path .; uwsgi_temp_path .;
			server { listen %s; root %q; }
		}`, user, address, root))
	nginx := exec.CommandContext(t.Context(), testenv.Program(t, "nginx"), "-p", dir, "-e", "stderr", "-c", file)
	testenv.Must(t, nginx.Start())
	t.Cleanup(func() { _ = nginx.Wait() })
	testenv.Eventually(t, "nginx listens", func() bool {
		c, err := net.Dial("tcp", address)
		return err == nil && c.Close() == nil
	})
	compare(t, s.Start("routes: {files: %q}", root), "http://"+address, append([]probe{{"Range: lines=1-2"}, {"Range: bytes=-0"}}, agreed...))
}

func compare(t *testing.T, g *gatewaytest.Gateway, peerURL string, probes []probe) {
	for _, name := range []string{"/small.png", "/large.png"} {
		for _, method := range []string{http.MethodGet, http.MethodHead} {
			for _, p := range probes {
				if got, want := answer(t, g, g.URL, method, name, p), answer(t, g, peerURL, method, name, p); got != want {
					t.Errorf("%s %s %q\n got %.200q\nwant %.200q", method, name, p, got, want)
				}
			}
		}
	}
}

// answer is what matters of a response, with the boundaries of its parts left out.
func answer(t *testing.T, g *gatewaytest.Gateway, url, method, name string, p probe) string {
	send := func(method string, fields ...string) gatewaytest.Reply {
		request := g.Request(method, name, nil, fields...)
		request.URL.Host = strings.TrimPrefix(url, "http://")
		r := g.Do(request)
		testenv.Must(t, r.Err)
		return r
	}
	tag := send(http.MethodHead).Header.Get("ETag")
	var fields []string
	for _, field := range p {
		fields = append(fields, strings.ReplaceAll(field, "TAG", tag))
	}
	r := send(method, fields...)
	if r.Status >= 300 {
		return fmt.Sprint(r.Status)
	}
	mediaType, parameters, err := mime.ParseMediaType(r.Header.Get("Content-Type"))
	testenv.Must(t, err)
	text := fmt.Sprintln(r.Status, mediaType, r.Header.Get("Content-Range"), r.Header.Get("Last-Modified"))
	if parameters["boundary"] == "" || method == http.MethodHead {
		return text + r.Body
	}
	parts := multipart.NewReader(strings.NewReader(r.Body), parameters["boundary"])
	for {
		part, err := parts.NextPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a missing boundary
			return text
		}
		testenv.Must(t, err)
		body, err := io.ReadAll(part)
		testenv.Must(t, err)
		text += fmt.Sprintln(part.Header, string(body))
	}
}

func TestRangesAtTheEdges(t *testing.T) {
	root := newFolder(t, map[string]string{"ten": "0123456789", "empty": "", "long": pattern(1, 1000)})
	g := setUp(t).Start("routes: {files: %q}", root)
	g.Get("/ten", "Range: bytes=10-").WantStatus(416).WantHeader("Content-Range", "bytes */10")
	g.Get("/ten", "Range: Bytes=8-99999999999999999999999").Want(206, "89").WantHeader("Content-Range", "bytes 8-9/10")
	g.Get("/empty", "Range: bytes=0-").Want(200, "")
	g.Get("/long", "Range: bytes=0-0"+strings.Repeat(",1-1", 63)).WantStatus(206)
	g.Get("/long", "Range: bytes=0-0"+strings.Repeat(",1-1", 64)).Want(200, pattern(1, 1000))
}
