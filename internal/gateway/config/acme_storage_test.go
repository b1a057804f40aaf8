package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestDefaultStorage(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"HOME", "USERPROFILE", "XDG_DATA_HOME", "STATE_DIRECTORY"} {
		t.Setenv(name, "")
	}
	if folder, err := ACMEStorage(ACME{}); err == nil {
		t.Errorf("with no home, the folder is %s", folder)
	}
	t.Setenv("USERPROFILE", dir)
	for _, step := range [][2]string{{"HOME", ".local/share/fullbore"}, {"XDG_DATA_HOME", "fullbore"}, {"STATE_DIRECTORY", "."}} {
		t.Setenv(step[0], dir)
		if got, err := ACMEStorage(ACME{}); got != filepath.Join(dir, step[1]) {
			t.Errorf("with %s, the folder is %q, %v", step[0], got, err)
		}
	}
}

func TestStorageIsNeverServed(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "www"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("www", filepath.Join(dir, "link")); err != nil {
		t.Skip(err)
	}
	for storage, refused := range map[string]bool{
		"www": true, "www/new/keys": true, "link/keys": true, "www/.well-known/keys": true,
		"www/.keys": false, "www2": false, ".": false,
	} {
		c := Config{
			ACME:   ACME{Storage: filepath.Join(dir, storage), Directory: "https://127.0.0.1:1/dir"},
			Listen: []Listener{{Address: ":443", ACME: true}},
			Routes: []Route{{Match: Match{Host: "a.test"}, Routes: []Route{{Files: &Files{Root: filepath.Join(dir, "www")}}}}},
		}
		err := c.Validate()
		if refused != (err != nil) || refused && !strings.Contains(err.Error(), "private keys would be served") {
			t.Errorf("storage %s: %v", storage, err)
		}
	}
}
