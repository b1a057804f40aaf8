package host

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A machine is a folder that stands for the root of the file system.
type machine struct {
	t    *testing.T
	root string
}

func (m machine) set(path, format string, args ...any) {
	path = filepath.Join(m.root, path)
	testenv.Must(m.t, os.MkdirAll(filepath.Dir(path), 0o700))
	testenv.Must(m.t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
}

// advance sets every counter of process 7 to a multiple of n.
func (m machine) advance(n int) {
	m.set("proc/7/stat", "7 (a) b (c) S 1 7 7 0 -1 0 0 0 0 0 %d %d 0 0 20 0 2 0 555%s\n", 100*n, 20*n, strings.Repeat(" 0", 30))
	m.set("proc/7/io", "rchar: %d\nwchar: %d\nsyscr: %d\nsyscw: %d\nread_bytes: 0\nwrite_bytes: 0\ncancelled_write_bytes: 0\n", 400*n, 50*n, 2*n, n)
	m.set("proc/7/status", "Threads:\t2\nVmRSS:\t  2048 kB\nCpus_allowed_list:\t0-3,8\n")
	m.set("proc/7/environ", "GOGC=50\x00SECRET=x\x00")
	for _, thread := range []string{"7", "8"} {
		m.set("proc/7/task/"+thread+"/status", "voluntary_ctxt_switches:\t%d\nnonvoluntary_ctxt_switches:\t%d\n", 30*n, 4*n)
		m.set("proc/7/task/"+thread+"/schedstat", "1 %d 1\n", 1000*n)
	}
	m.set("proc/stat", "cpu  %d 0 %[1]d %d %d 0 %d %d %[1]d 0\ncpu0 1\n", 100*n, 50*n, 10*n, 7*n, 3*n)
	m.set("proc/7/net/netstat", "TcpExt: Other ListenOverflows ListenDrops\nTcpExt: 9 %d %d\nIpExt: A B C\nIpExt: 1 2 3\n", 5*n, 6*n)
}

// between returns what a watch sees from one state of a machine to the next.
func between(t *testing.T, state func(m machine, n int)) *evidence.Host {
	m := machine{t, t.TempDir()}
	m.advance(1)
	state(m, 1)
	w, err := start(m.root, 7)
	if err != nil {
		t.Fatal(err)
	}
	m.advance(2)
	state(m, 2)
	h, err := w.Since()
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func TestCountersAreDifferences(t *testing.T) {
	got := between(t, func(machine, int) {})
	want := &evidence.Host{
		PID: 7, Window: got.Window, CPUs: 5, Env: map[string]string{"GOGC": "50"}, UserTime: time.Second, SystemTime: 200 * time.Millisecond,
		RunQueueWait: 2000, VoluntarySwitches: 60, InvoluntarySwitches: 8, Threads: 2, RSS: 2 << 20, MachineTime: 270 * tick,
		IdleTime: 60 * tick, SoftIRQTime: 7 * tick, StealTime: 3 * tick, ListenOverflows: 5, ListenDrops: 6, IOCalls: 3, IOBytes: 450,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestTheLimitingQuota(t *testing.T) {
	const unified = "30 20 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"
	v2 := func(m machine, cgroup, limit string, throttled int) {
		m.set("proc/7/cgroup", "0::/pods/pod/app\n")
		m.set("proc/self/mountinfo", unified)
		m.set("sys/fs/cgroup"+cgroup+"/cpu.max", "%s 100000\n", limit)
		m.set("sys/fs/cgroup"+cgroup+"/cpu.stat", "usage_usec 1\nnr_periods %d\nnr_throttled %[1]d\nthrottled_usec %d\n", throttled, 1000*throttled)
	}
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		state func(m machine, n int)
		want  *evidence.Quota
	}{
		"none": {func(m machine, _ int) { v2(m, "/pods/pod/app", "max", 0) }, nil},
		"the smallest": {func(m machine, _ int) {
			v2(m, "/pods/pod/app", "300000", 9)
			v2(m, "/pods", "200000", 0)
		}, &evidence.Quota{Cgroup: "/pods", Version: 2, Limit: 200 * ms, Period: 100 * ms}},
		"a larger one that siblings use up": {func(m machine, n int) {
			v2(m, "/pods/pod/app", "50000", 0)
			v2(m, "/pods/pod", "100000", 10*n)
		}, &evidence.Quota{Cgroup: "/pods/pod", Version: 2, Limit: 100 * ms, Period: 100 * ms, Periods: 10, Throttled: 10, ThrottledTime: 10 * ms}},
		"version 1, in a container, beside version 2": {func(m machine, n int) {
			m.set("proc/7/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n0::/\n")
			m.set("proc/self/mountinfo", unified+"31 20 0:27 / /set rw - cgroup cgroup rw,cpuset\n32 20 0:28 /docker/abc /cpu ro - cgroup cgroup rw,cpu,cpuacct\n")
			m.set("cpu/cpu.cfs_quota_us", "25000\n")
			m.set("cpu/cpu.cfs_period_us", "100000\n")
			m.set("cpu/cpu.stat", "nr_periods %d\nnr_throttled %d\nthrottled_time %d\n", 10*n, 8*n, 500_000_000*n)
		}, &evidence.Quota{Cgroup: "/docker/abc", Version: 1, Limit: 25 * ms, Period: 100 * ms, Periods: 10, Throttled: 8, ThrottledTime: 500 * ms}},
		"outside the namespace": {func(m machine, _ int) {
			v2(m, "", "50000", 0)
			m.set("proc/7/cgroup", "0::/../other\n")
		}, nil},
	} {
		if got := between(t, c.state).Quota; !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestThisProcess(t *testing.T) {
	w, err := Start(os.Getpid())
	if runtime.GOOS != "linux" {
		if err == nil {
			t.Error("there is a watch off Linux")
		}
		return
	}
	if err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "CPU time is counted", func() bool {
		h, err := w.Since()
		return err == nil && h.UserTime+h.SystemTime > 0 && h.MachineTime > 0 && h.Threads > 1 && h.CPUs == runtime.NumCPU()
	})
	address := netip.MustParseAddrPort(testenv.Listen(t).Addr().String())
	if got := Listeners(os.Getpid()); !slices.Equal(got, []netip.AddrPort{address}) || GoVersion(os.Getpid()) != runtime.Version() {
		t.Errorf("%s listens on %v, not %v", GoVersion(os.Getpid()), got, address)
	}
}
