package gateway_test

import (
	"net/http"
	"strings"
	"testing"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// named replies with a name and the target that it got.
func named(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { gt.Say(name+" "+r.RequestURI)(w, r) }
}

func TestRoutes(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start(`
			listen: [{%s}, {name: inner, address: "127.0.0.1:0"}]
			upstreams: {a: {%s}, b: {%s}}
			routes:
			- {match: {host: api.test, path_prefix: /v1}, upstream: a, strip_prefix: true}
			- {match: {host: "*.test"}, upstream: b}
			- {match: {path: /exact}, upstream: a}
			- {match: {path_prefix: /admin}, upstream: a}
			- {match: {path_prefix: /public}, upstream: b}
			- {match: {path_prefix: /public, methods: POST}, upstream: a}
			- {match: {path_prefix: /public, headers: {X-Canary: "yes"}}, upstream: a}
			- {match: {listener: inner}, upstream: b}`, s.Listener(), s.Backend(named("a")), s.Backend(named("b")))
		for _, c := range []struct{ target, field, want string }{
			{"/v1/users?x=/../%zz", "Host: API.test.:8443", "a /users?x=/../%zz"},
			{"/v1?x", "Host: api.test", "a /?x"},
			{"/%76%31/%61", "Host: api.test", "a /%61"},
			{"/v1//a/b", "Host: api.test", "a /a/b"},
			{"/v10", "Host: api.test", "b /v10"},
			{"/exact", "Host: deep.er.test", "b /exact"},
			{"/exact?q", "A: b", "a /exact?q"},
			{"/public/x", "X-Canary: no", "b /public/x"},
			{"/public/x", "x-canary: yes", "a /public/x"},
			{"/public/../admin", "A: b", "a /admin"},
			{"/public/%2e%2E/admin/./x", "A: b", "a /admin/x"},
			{"/../../admin", "A: b", "a /admin"},
			{"/%61dmin", "A: b", "a /%61dmin"},
		} {
			g.Get(c.target, c.field).Want(200, c.want)
		}
		g.Post("/public", "").Want(200, "a /public")
		g.Get("/exact/").WantFault(404, "destination_not_found")
		g.Get("/v1/../exact/x", "Host: other").WantStatus(404)

		inner, err := http.NewRequest(http.MethodGet, "http://"+g.Addresses()[1].String()+"/exact/", nil)
		testenv.Must(t, err)
		g.Client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
		g.Do(inner).Want(200, "b /exact/")
	})
}

var forged = []string{
	"X-Forwarded-For: 192.0.2.1, 192.0.2.2", "X-Forwarded-For: 10.0.0.1", "X-Forwarded-Proto: wss", "X-Forwarded-Host: outer", "Forwarded: for=192.0.2.1",
}

func TestForwardingFieldsOfAStrangerAreReplaced(t *testing.T) {
	gt.Pairings(t, func(t *testing.T, s *gt.Setup) {
		_, got, _ := relayHeads(s, "/", append([]string{"X_Forwarded_For: 192.0.2.1", "x-forwarded_host: outer"}, forged...), nil)
		wantFields(t, s, got, forwardingFields(s))
	})
}

func TestForwardingFieldsOfATrustedProxyAreKept(t *testing.T) {
	gt.Pairings(t, func(_ *testing.T, s *gt.Setup) {
		g := s.Start("trusted_proxies: [127.0.0.0/8]\nupstreams: {app: {%s}}", s.Backend(gt.Echo))
		g.Get("/", forged...).WantHeader("Got-X-Forwarded-For", "192.0.2.1, 192.0.2.2, 10.0.0.1, 127.0.0.1").
			WantHeader("Got-X-Forwarded-Proto", "wss").WantHeader("Got-X-Forwarded-Host", "outer").WantHeader("Got-Forwarded", "for=192.0.2.1")
		g.Get("/", "Host: Site:81").WantHeader("Got-X-Forwarded-For", "127.0.0.1").WantHeader("Got-X-Forwarded-Host", "Site:81").WantHeader("Got-Host", "Site:81")
	})
}

func TestTrailersCannotForgeForwardingFields(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		b := s.Scripted()
		s.Before(b).Dial().Send("POST / HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n" +
			"0\r\nX-Forwarded-For: 192.0.2.1\r\nHost: other\r\nContent-Length: 5\r\nKept: 1\r\n\r\n")
		server := b.Accept()
		server.Head()
		equal(t, "trailers", server.Head(), "0\r\nKept: 1\r\n\r\n")
	})
}

func TestMaxForwards(t *testing.T) {
	gt.Pairings(t, func(_ *testing.T, s *gt.Setup) {
		g := s.Proxy(gt.Echo)
		send := func(method, left string) gt.Reply { return g.Do(g.Request(method, "/", nil, "Max-Forwards: "+left)) }
		send("OPTIONS", "10").Want(200, "").WantHeader("Got-Max-Forwards", "9")
		send("TRACE", "1").Want(200, "").WantHeader("Got-Max-Forwards", "0")
		send("GET", "0").Want(200, "").WantHeader("Got-Max-Forwards", "0")
		send("OPTIONS", "0").Want(200, "").WantHeader("Got-Method", "")
		send("TRACE", "0").WantFault(501, "http_request_error")
	})
}

func TestOwnRepliesRepeatNothingOfTheRequest(t *testing.T) {
	gt.Drivers(t, func(t *testing.T, s *gt.Setup) {
		g := s.Start("upstreams: {app: {%s}}\nroutes: {match: {path: /}, upstream: app}", s.Scripted())
		for _, request := range []string{"GET /<script> HTTP/1.1\r\nHost: script\r\n\r\n", "GET / HTTP/1.1\r\n<script>\r\n\r\n"} {
			reply := g.Dial().Send(request).Reply().WantHeader("Content-Type", "text/plain; charset=utf-8")
			if _, err := http.ParseTime(reply.Header.Get("Date")); err != nil || strings.Contains(reply.Body, "script") {
				t.Errorf("got %+v", reply)
			}
		}
	})
}
