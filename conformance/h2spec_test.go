package conformance

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/summerwind/h2spec/config"
	"github.com/summerwind/h2spec/generic"
	"github.com/summerwind/h2spec/hpack"
	"github.com/summerwind/h2spec/http2"
	"github.com/summerwind/h2spec/spec"
)

// notOnAPlainPort are the cases that cannot hold on a port that also serves HTTP/1.1.
var notOnAPlainPort = map[string]string{
	"http2/3.5/2": "bytes that are not the preface are an HTTP/1.1 request, and get its 400 where h2spec wants GOAWAY or nothing",
}

func TestH2spec(t *testing.T) {
	cert := newCertificate(t)
	for port, c := range map[string]*certificate{"plain": nil, "tls": &cert} {
		for _, scheme := range []string{"http", "h2c"} {
			t.Run(port+"_to_"+scheme, func(t *testing.T) {
				t.Parallel()
				address := netip.MustParseAddrPort(serve(t, c, fmt.Sprintf("servers: '%s://%s'", scheme, backend(t))))
				settings := &config.Config{
					Host: address.Addr().String(), Port: int(address.Port()), Path: "/", TLS: c != nil, Insecure: true,
					Strict: true, Timeout: 5 * time.Second, MaxHeaderLen: 4000,
				}
				ran := 0
				for _, group := range []*spec.TestGroup{generic.Spec(), http2.Spec(), hpack.Spec()} {
					ran += runGroup(t, settings, group)
				}
				if ran != 146 {
					t.Errorf("ran %d cases, want 146", ran)
				}
			})
		}
	}
}

// backend replies once it has the whole request, as h2spec assumes of a server.
func backend(t *testing.T) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err == nil {
			_, _ = io.WriteString(w, "long enough to need several small windows\n")
		}
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func runGroup(t *testing.T, settings *config.Config, group *spec.TestGroup) (ran int) {
	for i, c := range slices.Concat(group.Tests, group.StrictTests) {
		id := fmt.Sprintf("%s/%d", group.ID(), i+1)
		ran++
		t.Run(id, func(t *testing.T) {
			if reason := notOnAPlainPort[id]; reason != "" && !settings.TLS {
				t.Skipf("%s: %s", c.Desc, reason)
			}
			conn, err := spec.Dial(settings)
			must(t, err)
			defer conn.Close()
			if err := c.Run(settings, conn); err != nil {
				t.Errorf("%s: %v", c.Desc, err)
			}
		})
	}
	for _, inner := range group.Groups {
		ran += runGroup(t, settings, inner)
	}
	return ran
}
