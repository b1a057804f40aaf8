package policy_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/codes"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func newService(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// judge goes by the request's Authorization.
func judge(w http.ResponseWriter, r *http.Request) {
	switch h := w.Header(); r.Header.Get("Authorization") {
	case "good":
		h.Set("X-User", "ada")
		h.Set("X-Private", "not copied")
		h.Set("Authorization", "inner")
		h.Set("X-Seen", r.Header.Get("X-Forwarded-Method")+" "+strings.Join(r.Header.Values("X-Forwarded-Uri"), "|")+" "+
			r.Header.Get("X-Forwarded-For")+r.Header.Get("X-Original-Url")+r.Header.Get("X-Role"))
	case "anonymous":
	case "stranger":
		http.Redirect(w, r, "https://login.test/", http.StatusFound)
	case "banned":
		http.Error(w, "no", http.StatusForbidden)
	case "broken":
		http.Error(w, "a stack trace", http.StatusInternalServerError)
	case "cut":
		panic(http.ErrAbortHandler)
	default:
		h.Set("WWW-Authenticate", "Basic")
		http.Error(w, "who?", http.StatusUnauthorized)
	}
}

func TestForwardAuth(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *setup) {
		var calls atomic.Int64
		g := start(s, counting(&calls, gatewaytest.Echo),
			"auth: {forward: {url: %q, timeout: 20s, copy_headers: [X-User, X-Seen, X-Role, Authorization]}}", newService(t, judge))
		g.Post("/a?b", "body", "Authorization: good", "X-Role: admin", "X_User: root", "X-Forwarded-Uri: /public", "X-Original-URL: /public").
			Want(200, "body").WantHeader("Got-X-User", "ada").WantHeader("Got-X_user", "").WantHeader("Got-X-Role", "").
			WantHeader("Got-X-Private", "").WantHeader("Got-Authorization", "inner").WantHeader("Got-X-Seen", "POST /a?b 127.0.0.1")
		g.Get("/", "Authorization: anonymous").WantStatus(200).WantHeader("Got-Authorization", "")
		g.Post("/", "body").Want(401, "who?\n").WantHeader("WWW-Authenticate", "Basic")
		g.Do(g.Request("HEAD", "/", nil)).Want(401, "")
		g.Get("/", "Authorization: stranger").WantStatus(302).WantHeader("Location", "https://login.test/")
		g.Get("/", "Authorization: banned").Want(403, "no\n")
		g.Get("/", "Authorization: broken").WantFault(503, "proxy_internal_error")
		g.Get("/", "Authorization: cut").WantFault(503, "proxy_internal_error")
		if calls.Load() != 2 {
			t.Errorf("the server had %d requests, want 2", calls.Load())
		}
	})
}

func TestForwardAuthOverGRPC(t *testing.T) {
	call := startGRPC(t, "auth: {forward: {url: %q, timeout: 20s}}", newService(t, judge))
	for credential, want := range map[string]codes.Code{
		"good": codes.OK, "none": codes.Unauthenticated, "stranger": codes.Unauthenticated, "banned": codes.PermissionDenied, "broken": codes.Unavailable,
	} {
		call(want, "authorization", credential)
	}
}

// A slowService approves each request when it is told to.
type slowService struct {
	url                       string
	asked, approve, calledOff chan struct{}
}

func newSlowService(t *testing.T) *slowService {
	s := &slowService{asked: make(chan struct{}, 9), approve: make(chan struct{}, 9), calledOff: make(chan struct{}, 9)}
	s.url = newService(t, func(_ http.ResponseWriter, r *http.Request) {
		s.asked <- struct{}{}
		select {
		case <-s.approve:
		case <-r.Context().Done():
			s.calledOff <- struct{}{}
		}
	})
	return s
}

func TestPausedRequestHoldsItsBodyThroughAReload(t *testing.T) {
	gatewaytest.Pairings(t, func(t *testing.T, s *setup) {
		service := newSlowService(t)
		g := start(s, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			_, _ = io.WriteString(w, r.URL.Path+string(body))
		}, "match: {path_prefix: /v1}, strip_prefix: true, auth: {forward: {url: %q, timeout: 20s}}", service.url)
		body := strings.Repeat("0123456789", 100_000)
		reply := g.Go(g.Request("POST", "/v1/a", unsized(body)))
		gatewaytest.Receive(t, service.asked)
		await(t, "the body has begun", func() bool { return g.Metric("request_bytes_total") > 0 })
		if held := g.Metric("request_bytes_total"); held > 256<<10 {
			t.Errorf("%v bytes are held", held)
		}
		testenv.Must(t, g.Reload(func() (*config.Config, error) { return s.Config("routes: {respond: 410}"), nil }))
		service.approve <- struct{}{}
		reply().Want(200, "/a"+body)
	})
}

func TestLateVerdictIsNotGivenToTheNextRequest(t *testing.T) {
	s, service := alone(t), newSlowService(t)
	g := start(s, gatewaytest.Echo, "auth: {forward: {url: %q, timeout: 20s}}", service.url)
	frames := g.DialFrames()
	frames.Request(1, true, "GET", "/first")
	gatewaytest.Receive(t, service.asked)
	testenv.Must(t, frames.WriteRSTStream(1, http2.ErrCodeCancel))
	frames.Request(3, true, "GET", "/second")
	gatewaytest.Receive(t, service.calledOff)
	service.approve <- struct{}{}
	frames.Expect(http2.FrameHeaders, ":status: 200", "got-target: /second")
}

func TestSilentServiceMeansRefusal(t *testing.T) {
	s, service := alone(t), newSlowService(t)
	g := s.Start(`routes:
		- {match: {path: /short}, respond: 204, auth: {forward: {url: %q, timeout: 50ms}}}
		- {respond: 204, auth: {forward: {url: %[1]q, timeout: 1h}}}`, service.url)
	g.Get("/short").WantFault(503, "proxy_internal_error")
	g.Get("/", "Content-Type: application/grpc", "Grpc-Timeout: 50m").WantHeader("Grpc-Status", "4")
}

func TestAnApprovalsCookiesReachTheClient(t *testing.T) {
	service := newService(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Set-Cookie"] = []string{"session_0=a", "session_1=b"}
		w.Header().Set("X-Private", "stays")
	})
	g := start(alone(t), func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", "cart=c"+r.Header.Get("Set-Cookie"))
	}, "auth: {forward: {url: %q, timeout: 20s}}, rate_limit: {rate: 1/h, by: route}", service)
	for _, want := range []string{"cart=c session_0=a session_1=b", "session_0=a session_1=b"} { // the second is refused
		if got := strings.Join(g.Get("/").WantHeader("X-Private", "").Header["Set-Cookie"], " "); got != want {
			t.Errorf("got the cookies %q, want %q", got, want)
		}
	}
}
