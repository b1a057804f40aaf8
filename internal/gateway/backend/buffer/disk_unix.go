//go:build unix

package buffer

import (
	"os"

	"golang.org/x/sys/unix"
)

// createUnnamed makes a file that only this user can read, and that goes when it is closed or the process dies.
func createUnnamed(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "fullbore-body-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func freeSpace(dir string) (int64, error) {
	var stats unix.Statfs_t
	err := unix.Statfs(dir, &stats)
	return int64(stats.Bavail) * int64(stats.Bsize), err //nolint:unconvert,nolintlint // the types differ among systems
}
