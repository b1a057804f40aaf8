package policy

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func writeNewPublicKey(t *testing.T, path string) {
	key, _, err := ed25519.GenerateKey(nil)
	testenv.Must(t, err)
	der, err := x509.MarshalPKIXPublicKey(key)
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), 0o600))
}

// Loops remember verified tokens by guard, so they last exactly as long as it does.
func TestJWTGuardLastsUntilItsKeyFileChanges(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key.pem")
	writeNewPublicKey(t, path)
	cfg := config.WithDefaults(&config.Config{Routes: []config.Route{{Upstream: "app", Auth: &config.Auth{JWT: &config.JWT{KeyFile: path}}}}})
	holder := NewHolder(slog.Default())
	defer holder.Close()
	var set *Set
	reload := func(formerIndex int) (*Chain, *jwtGuard) {
		next, err := holder.Compile(cfg, nil, set, []int{formerIndex})
		testenv.Must(t, err)
		if set != nil {
			set.Release()
		}
		set = next
		if n := len(holder.jwtGuards.entries); n != 1 {
			t.Fatalf("there are %d guards", n)
		}
		var guard *jwtGuard
		for _, entry := range holder.jwtGuards.entries {
			guard = entry.value
		}
		return set.Chain(0), guard
	}

	firstChain, firstGuard := reload(-1)
	chain, guard := reload(0)
	if chain != firstChain || guard != firstGuard {
		t.Error("an unchanged route was compiled again")
	}
	chain, guard = reload(-1)
	if chain == firstChain || guard != firstGuard {
		t.Error("a changed route must get a new chain with the same guard")
	}
	writeNewPublicKey(t, path)
	_, guard = reload(0)
	if guard == firstGuard {
		t.Error("the guard outlived its key")
	}
	set.Release()
	if len(holder.jwtGuards.entries) != 0 {
		t.Error("the guard outlived its last Set")
	}
}
