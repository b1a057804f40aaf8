package policy_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
)

func TestTagOfACompressedReplyMeetsConditions(t *testing.T) {
	const accept = "Accept-Encoding: gzip"
	gatewaytest.Pairings(t, func(t *testing.T, s *setup) {
		g := s.Start(`upstreams: {app: {%s}}
			routes:
			- {upstream: app, compress: true}
			- {match: {methods: DELETE}, upstream: app}`, s.Backend(servePage))
		tag := g.Get("/", accept).WantHeader("Content-Encoding", "gzip").Header.Get("ETag")
		for _, method := range []string{"PUT", "DELETE"} {
			g.Do(g.Request(method, "/", nil, "If-Match: "+tag)).WantStatus(200)
			g.Do(g.Request(method, "/", nil, `If-Match: "v0", `+tag+`, W/"v2"`)).WantStatus(200)
			g.Do(g.Request(method, "/?Etag=%22v2%22", nil, "If-Match: "+tag)).WantStatus(412)
			g.Do(g.Request(method, "/", nil, `If-Match: W/"v1"`)).WantStatus(412)
			g.Do(g.Request(method, "/", nil, "If-None-Match: "+tag)).WantStatus(412)
		}
		g.Get("/", accept, `If-None-Match: "v0", `+tag).Want(304, "").WantHeader("ETag", tag)
		g.Get("/", accept, `If-None-Match: "v1", W/"v0-fullbore"`).Want(304, "").WantHeader("ETag", `"v1"`)

		// Plain bytes must never be added to a part of the compressed ones.
		wantCoded(t, g.Get("/", accept, "Range: bytes=9-", "If-Range: "+tag).WantStatus(200), "gzip", page)
		g.Get("/", accept, "Range: bytes=9-", "If-Match: "+tag).WantStatus(412)
	})
}

// Many servers compare tags as text, and OData and FHIR use weak ones in If-Match.
func TestServerGetsBackTheVeryTagThatItSent(t *testing.T) {
	g := start(alone(t), func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Got", r.Header.Get("If-Match")+" "+r.Header.Get("If-None-Match")+" "+r.Header.Get("If"))
		servePage(w, r)
	}, "compress: true")
	for _, sent := range []string{`"v1"`, `W/"v1"`, `""`, `"a,b"`, `"W/"`, "bare", `"a-fullbore"`, `"a-fullbore-b"`, `W/"a-fullbore-b"`} {
		tag := g.Get("/?Etag="+url.QueryEscape(sent), "Accept-Encoding: gzip").WantHeader("Content-Encoding", "gzip").Header.Get("ETag")
		g.Do(g.Request("PUT", "/", nil, "If-Match: "+tag, "If-None-Match: "+tag+", "+tag, `If: (["x"])`)).
			WantHeader("Got", sent+" "+sent+", "+sent+` (["x"])`)
	}
	g.Do(g.Request("PUT", "/", nil, `If-Match: "v1-fullbore"`, "If-None-Match: *", `If: (<urn:a> [W/"v1-fullbore"])`)).
		WantHeader("Got", `"v1" * (<urn:a> ["v1"])`)
}
