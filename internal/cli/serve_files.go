package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/fullbore-go/fullbore/gateway"
)

// addFiles puts a folder in front of the upstream that the other flags have made, or in its place if that
// has no servers.
func addFiles(cfg *gateway.Config, folder string) error {
	info, err := os.Stat(folder)
	switch {
	case err != nil:
		return fmt.Errorf("--files: %w", err)
	case !info.IsDir():
		return fmt.Errorf("--files: %s is not a folder", folder)
	case len(cfg.Routes) == 0:
		return errors.New("--files needs HTTP, so --to cannot name frame:// or tcp:// servers")
	}
	r := &cfg.Routes[0]
	r.Files = &gateway.Files{Root: folder}
	if len(cfg.Upstreams[r.Upstream].Servers) == 0 {
		cfg.Upstreams = nil
		r.Upstream = ""
	}
	return nil
}
