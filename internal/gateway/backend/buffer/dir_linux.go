package buffer

import (
	"os"

	"golang.org/x/sys/unix"
)

// defaultDir avoids a /tmp that is kept in memory, where the files would be outside the memory budget.
func defaultDir() string {
	const onDisk = "/var/tmp"
	if os.Getenv("TMPDIR") == "" && isInMemory(os.TempDir()) && unix.Access(onDisk, unix.W_OK) == nil {
		return onDisk
	}
	return os.TempDir()
}

func isInMemory(dir string) bool {
	var stats unix.Statfs_t
	return unix.Statfs(dir, &stats) == nil && stats.Type == unix.TMPFS_MAGIC
}
