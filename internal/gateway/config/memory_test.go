package config

import (
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestMaxMemoryHasAMinimum(t *testing.T) {
	for size, valid := range map[string]bool{"512": false, "63MiB": false, "64MiB": true, "0": true} {
		_, err := Load(testenv.TempFile(t, "fullbore.yaml", "max_memory: "+size+"\nlisten: :8080\nroutes: {respond: {body: hi}}\n"))
		if valid != (err == nil) || !valid && !strings.Contains(err.Error(), "at least 64MiB") {
			t.Errorf("%s: %v", size, err)
		}
	}
}
