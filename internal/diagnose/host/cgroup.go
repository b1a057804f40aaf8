package host

import (
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
)

// quotas returns every CPU limit from a process's cgroup up to the root, with counts since each cgroup was made.
func quotas(root fs.FS, memberships string) (found []evidence.Quota) {
	cgroup, version := cpuCgroup(memberships)
	top, mountPoint, ok := mountOf(text(root, "proc/self/mountinfo"), cgroup, version)
	for ; ok; cgroup = path.Dir(cgroup) {
		folder := strings.TrimPrefix(path.Join(mountPoint, strings.TrimPrefix(cgroup, top)), "/")
		if quota := readQuota(root, folder, version); quota.Limit > 0 && quota.Period > 0 {
			quota.Cgroup = cgroup
			found = append(found, quota)
		}
		ok = cgroup != top && cgroup != "/"
	}
	return found
}

// cpuCgroup reads /proc/PID/cgroup. Where both versions are mounted, the one that lists the controller has it.
func cpuCgroup(memberships string) (cgroup string, version int) {
	for line := range strings.Lines(memberships) {
		switch fields := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(fields) < 3:
		case listsCPU(fields[1]):
			return fields[2], 1
		case fields[0] == "0":
			cgroup, version = fields[2], 2
		}
	}
	return cgroup, version
}

func listsCPU(list string) bool { return slices.Contains(strings.Split(list, ","), "cpu") }

// mountOf finds where a cgroup can be seen. A container's mount has its own cgroup on top.
func mountOf(mountinfo, cgroup string, version int) (top, mountPoint string, ok bool) {
	if !path.IsAbs(cgroup) || path.Clean(cgroup) != cgroup { // it is outside this cgroup namespace
		return "", "", false
	}
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		place, system := strings.Fields(before), strings.Fields(after)
		if len(place) < 5 || len(system) < 3 {
			continue
		}
		fits := version == 2 && system[0] == "cgroup2" || version == 1 && system[0] == "cgroup" && listsCPU(system[2])
		top = place[3]
		if fits && strings.HasPrefix(cgroup+"/", strings.TrimSuffix(top, "/")+"/") {
			return top, place[4], true
		}
	}
	return "", "", false
}

func readQuota(root fs.FS, folder string, version int) evidence.Quota {
	micro := func(text string) time.Duration { return time.Duration(count(text)) * time.Microsecond } // "max" and -1 are zero
	stat := table(text(root, folder+"/cpu.stat"))
	q := evidence.Quota{Version: version, Periods: count(stat["nr_periods"]), Throttled: count(stat["nr_throttled"])}
	if version == 1 {
		q.Limit, q.Period = micro(text(root, folder+"/cpu.cfs_quota_us")), micro(text(root, folder+"/cpu.cfs_period_us"))
		q.ThrottledTime = time.Duration(count(stat["throttled_time"]))
		return q
	}
	limit, period, _ := strings.Cut(text(root, folder+"/cpu.max"), " ")
	q.Limit, q.Period, q.ThrottledTime = micro(limit), micro(period), micro(stat["throttled_usec"])
	return q
}

// limiting returns the quota that throttled longest between two readings, or else the smallest. A parent's may
// throttle although it is larger, since siblings share it.
func limiting(before, after []evidence.Quota) *evidence.Quota {
	var changes []evidence.Quota
	for _, q := range after {
		first := q // one that was set meanwhile has no known past
		if i := slices.IndexFunc(before, func(b evidence.Quota) bool { return b.Cgroup == q.Cgroup }); i >= 0 {
			first = before[i]
		}
		q.Periods, q.Throttled, q.ThrottledTime = rise(first.Periods, q.Periods), rise(first.Throttled, q.Throttled), rise(first.ThrottledTime, q.ThrottledTime)
		changes = append(changes, q)
	}
	if len(changes) == 0 {
		return nil
	}
	return new(slices.MinFunc(changes, func(a, b evidence.Quota) int {
		return cmp.Or(cmp.Compare(b.ThrottledTime, a.ThrottledTime), cmp.Compare(a.Cores(), b.Cores()))
	}))
}
