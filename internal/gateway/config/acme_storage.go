package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// ACMEStorage is the configured folder, or else systemd's for the service, or else the user's.
func ACMEStorage(settings ACME) (string, error) {
	if settings.Storage != "" {
		return filepath.Abs(settings.Storage)
	}
	if state := filepath.SplitList(os.Getenv("STATE_DIRECTORY")); len(state) > 0 {
		return state[0], nil
	}
	if data := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(data) {
		return filepath.Join(data, "fullbore"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("there is no folder to keep certificates in, since %w; set acme.storage or --acme-storage", err)
	}
	return filepath.Join(home, ".local", "share", "fullbore"), nil
}

// checkStorage lets pass a folder that is missing, which the first order makes, and one that only the
// gateway's own user may enter.
func checkStorage(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
		return nil
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("storage must be a folder, and %s is a file", path)
	}
	return nil
}

// checkStorageIsNotServed keeps the private keys out of the reach of files.
func (c *Config) checkStorageIsNotServed(r *report) {
	storage, err := ACMEStorage(c.ACME)
	if err != nil { // the start reports it, under the environment that counts
		return
	}
	resolved := resolveLinks(storage)
	seen := map[string]bool{"": true}
	for i := range c.Routes {
		files := c.Routes[i].Files
		if files == nil || seen[files.Root] {
			continue
		}
		seen[files.Root] = true
		if isServedFrom(resolveLinks(files.Root), resolved) {
			r.Addf(routesPath.Index(i).Key("files"),
				"%s holds ACME's storage %s, so its private keys would be served; keep the storage elsewhere", files.Root, storage)
		}
	}
}

// isServedFrom reports whether a path is in a root, and not hidden behind a dotfile.
func isServedFrom(root, path string) bool {
	below, err := filepath.Rel(root, path)
	if err != nil {
		return false
	}
	for name := range strings.SplitSeq(below, string(filepath.Separator)) {
		if strings.HasPrefix(name, ".") && name != "." && name != ".well-known" {
			return false
		}
	}
	return true
}

// resolveLinks returns the real, absolute form of a path whose end may not exist yet.
func resolveLinks(path string) string {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return path
	}
	resolved, err := filepath.EvalSymlinks(absolute)
	switch parent := filepath.Dir(absolute); {
	case err == nil:
		return resolved
	case parent == absolute:
		return absolute
	default:
		return filepath.Join(resolveLinks(parent), filepath.Base(absolute))
	}
}
