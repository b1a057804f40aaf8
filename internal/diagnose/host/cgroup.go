package host

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
)

// readQuotas returns every CPU limit from the process's cgroup up to the root, with counts since each cgroup was made.
func (w *Watch) readQuotas() (quotas []evidence.Quota) {
	cgroup, version := cpuCgroup(w.process)
	mount := w.findMount(cgroup, version)
	if mount == nil {
		return nil
	}
	for {
		folder := filepath.Join(w.root, mount.MountPoint, strings.TrimPrefix(cgroup, mount.Root))
		quota := readQuota(folder, version)
		if quota.Limit > 0 && quota.Period > 0 {
			quota.Cgroup = cgroup
			quotas = append(quotas, quota)
		}
		if cgroup == mount.Root || cgroup == "/" {
			return quotas
		}
		cgroup = path.Dir(cgroup)
	}
}

// cpuCgroup returns the cgroup that controls a process's CPU. If both versions are mounted, a version 1 hierarchy that
// lists the cpu controller wins.
func cpuCgroup(process procfs.Proc) (cgroup string, version int) {
	memberships, _ := process.Cgroups() // a kernel without cgroups has no quota
	for _, membership := range memberships {
		if slices.Contains(membership.Controllers, "cpu") {
			return membership.Path, 1
		}
		if membership.HierarchyID == 0 {
			cgroup, version = membership.Path, 2
		}
	}
	return cgroup, version
}

// findMount returns the mount that shows a cgroup, or nil. In a container, the mount's root is the container's cgroup.
func (w *Watch) findMount(cgroup string, version int) *procfs.MountInfo {
	if !path.IsAbs(cgroup) || path.Clean(cgroup) != cgroup { // it is outside this cgroup namespace
		return nil
	}
	mounts, _ := w.proc.GetMounts() // without them, no cgroup can be read
	for _, mount := range mounts {
		if hasCPUController(mount, version) && strings.HasPrefix(cgroup+"/", strings.TrimSuffix(mount.Root, "/")+"/") {
			return mount
		}
	}
	return nil
}

func hasCPUController(mount *procfs.MountInfo, version int) bool {
	if version == 2 {
		return mount.FSType == "cgroup2"
	}
	_, listsCPU := mount.SuperOptions["cpu"]
	return mount.FSType == "cgroup" && listsCPU
}

// readQuota reads the files of the cpu controller, which procfs does not cover. Limit is zero if none is set.
func readQuota(folder string, version int) evidence.Quota {
	read := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(folder, name)) // the controller may be off in this cgroup
		return string(text)
	}
	stat := map[string]string{}
	for line := range strings.Lines(read("cpu.stat")) {
		name, value, _ := strings.Cut(line, " ")
		stat[name] = value
	}
	q := evidence.Quota{Version: version, Periods: parseCount(stat["nr_periods"]), Throttled: parseCount(stat["nr_throttled"])}
	if version == 1 {
		q.Limit = parseMicroseconds(read("cpu.cfs_quota_us"))
		q.Period = parseMicroseconds(read("cpu.cfs_period_us"))
		q.ThrottledTime = time.Duration(parseCount(stat["throttled_time"]))
		return q
	}
	limit, period, _ := strings.Cut(read("cpu.max"), " ")
	q.Limit = parseMicroseconds(limit)
	q.Period = parseMicroseconds(period)
	q.ThrottledTime = parseMicroseconds(stat["throttled_usec"])
	return q
}

// parseCount returns 0 for "max" and -1, which both mean no limit.
func parseCount(text string) uint64 {
	n, _ := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	return n
}

func parseMicroseconds(text string) time.Duration {
	return time.Duration(parseCount(text)) * time.Microsecond
}

// limitingQuota returns the quota that throttled longest between two snapshots, or else the smallest. A parent's quota
// may throttle although it is larger, since sibling cgroups share it.
func limitingQuota(before, after []evidence.Quota) *evidence.Quota {
	var changes []evidence.Quota
	for _, q := range after {
		first := q // a quota that was set between the snapshots has no earlier counts
		if i := slices.IndexFunc(before, func(b evidence.Quota) bool { return b.Cgroup == q.Cgroup }); i >= 0 {
			first = before[i]
		}
		q.Periods = increase(first.Periods, q.Periods)
		q.Throttled = increase(first.Throttled, q.Throttled)
		q.ThrottledTime = increase(first.ThrottledTime, q.ThrottledTime)
		changes = append(changes, q)
	}
	if len(changes) == 0 {
		return nil
	}
	return new(slices.MinFunc(changes, func(a, b evidence.Quota) int {
		return cmp.Or(cmp.Compare(b.ThrottledTime, a.ThrottledTime), cmp.Compare(a.Cores(), b.Cores()))
	}))
}
