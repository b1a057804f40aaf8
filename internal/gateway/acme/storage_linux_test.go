package acme_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// Reading a FIFO that nobody writes to hangs, as a lost network mount does.
func TestAHungStorageHoldsUpNoRequest(t *testing.T) {
	t.Parallel()
	storage := t.TempDir()
	for _, name := range []string{"challenges/127.0.0.1-1-dir/a.test.json", "certificates/127.0.0.1-1-dir/a.test/a.test.key"} {
		path := filepath.Join(storage, name)
		testenv.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		testenv.Must(t, syscall.Mkfifo(path, 0o600))
		writer, err := os.OpenFile(path, os.O_RDWR, 0)
		testenv.Must(t, err)
		defer writer.Close()
		defer os.Remove(path)
	}
	g := gt.New(t).Start(`acme: {storage: %q, directory: "https://127.0.0.1:1/dir"}
		%sroutes: [{match: {host: a.test}, respond: {status: 200, body: site}}, {respond: 204}]`, storage, bothListeners)
	request := g.Request("GET", "/.well-known/acme-challenge/token", nil)
	request.Host = "a.test"
	challenge := g.Go(request)
	g.Get("/").WantStatus(204)
	challenge().Want(200, "site")
	g.Close()
}
