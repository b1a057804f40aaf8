package files_test

import (
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestMain(m *testing.M) { gatewaytest.Main(m) }

// longAgo is the time of the files that tests write, so that they are cached and spliced.
var longAgo = time.Date(2020, 2, 3, 4, 5, 6, 0, time.UTC)

// A folder is a test's root.
type folder struct {
	t    testing.TB
	path string
}

func newFolder(t testing.TB, files map[string]string) folder {
	path, err := filepath.EvalSymlinks(t.TempDir())
	testenv.Must(t, err)
	f := folder{t, path}
	for name, text := range files {
		f.write(name, text, longAgo)
	}
	return f
}

func (f folder) String() string { return f.path }

func (f folder) at(name string) string { return filepath.Join(f.path, name) }

func (f folder) write(name, text string, modified time.Time) {
	testenv.Must(f.t, os.MkdirAll(filepath.Dir(f.at(name)), 0o700))
	testenv.Must(f.t, os.WriteFile(f.at(name), []byte(text), 0o600))
	testenv.Must(f.t, os.Chtimes(f.at(name), modified, modified))
}

func (f folder) link(name, target string) { testenv.Must(f.t, os.Symlink(target, f.at(name))) }

func pattern(seed, size int) string {
	text, _ := io.ReadAll(gatewaytest.Pattern(seed, int64(size))) // it never fails
	return string(text)
}

// everyClient runs a test for each protocol of a client.
func everyClient(t *testing.T, test func(*testing.T, *gatewaytest.Setup)) {
	const h1 = gatewaytest.H1
	gatewaytest.Each(t, []gatewaytest.Pair{{Client: h1, Server: h1}, {Client: gatewaytest.H1TLS, Server: h1}, {Client: gatewaytest.H2, Server: h1}}, test)
}

func setUp(t *testing.T) *gatewaytest.Setup {
	t.Parallel()
	return gatewaytest.New(t)
}

// rawGet sends a target as it is spelled.
func rawGet(g *gatewaytest.Gateway, target string) gatewaytest.Reply {
	return g.Dial().Send("GET " + target + " HTTP/1.1\r\nHost: a\r\n\r\n").Reply()
}
