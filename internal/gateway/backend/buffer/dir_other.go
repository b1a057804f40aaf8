//go:build !linux

package buffer

import "os"

func defaultDir() string { return os.TempDir() }
