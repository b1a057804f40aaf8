package headerline

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestExpandReadsFilesAndNamesTheBadLineWithoutItsValue(t *testing.T) {
	path := filepath.Join(t.TempDir(), "headers")
	expand := func(text string) ([]string, error) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return Expand([]string{"A: 1", "@" + path})
	}
	if got, err := expand("\ufeff# note\r\nB: 2\r\rC:"); err != nil || !slices.Equal(got, []string{"A: 1", "B: 2", "C:"}) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, bad := range []string{"Bearer secret", "C: secret\x00"} {
		if _, err := expand("B: 2\r\n\r" + bad); err == nil || !strings.Contains(err.Error(), "headers:3: ") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gave %v", bad, err)
		}
	}
}
