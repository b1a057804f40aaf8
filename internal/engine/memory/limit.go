package memory

import (
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// systemLimit is the least of the machine's memory and the limits of the process's cgroup and its
// parents. One that does not exist or cannot be read does not count.
func systemLimit() int64 {
	least := uint64(math.MaxInt64)
	for _, read := range []memlimit.Provider{memlimit.FromCgroup, memlimit.FromSystem} {
		if limit, err := read(); err == nil {
			least = min(least, limit)
		}
	}
	return int64(least)
}
