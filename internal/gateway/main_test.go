package gateway_test

import (
	"testing"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
)

func TestMain(m *testing.M) { gt.Main(m) }

// Messages that many scripts use.
const (
	get = "GET / HTTP/1.1\r\nHost: test\r\n\r\n"
	ok  = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
)

// Pairs for tests that script one side in one protocol.
var (
	fromH1 = []gt.Pair{{Client: gt.H1, Server: gt.H1}, {Client: gt.H1TLS, Server: gt.H2}}
	fromH2 = []gt.Pair{{Client: gt.H2, Server: gt.H1}, {Client: gt.H2, Server: gt.H2}}
	toH1   = []gt.Pair{{Client: gt.H1, Server: gt.H1}, {Client: gt.H2, Server: gt.H1TLS}}
	toH2   = []gt.Pair{{Client: gt.H1, Server: gt.H2}, {Client: gt.H2, Server: gt.H2}}
)

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}
