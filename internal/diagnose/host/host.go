// Package host reads what Linux counts about a process: its CPU time, its cgroup's quota, and the load on the machine.
package host

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
)

// tick is the unit of /proc's CPU times, on every architecture that Go runs on.
const tick = 10 * time.Millisecond

var errNoProcess = errors.New("there is no such process on this machine; one in a container has another number here than inside")

// A Watch measures a process from the moment the Watch was started.
type Watch struct {
	// root is the folder that holds /proc and the cgroup mounts: "/", except in tests.
	root    string
	proc    procfs.FS
	process procfs.Proc
	env     map[string]string
	first   snapshot
	// threads has the latest counters of every thread seen, by its ID, so that threads that have exited still count.
	threads map[int]threadCounters
}

// A snapshot is the kernel's running totals at one moment. Those that this kernel or this user lacks are zero.
type snapshot struct {
	evidence.Host
	// startTime tells the process from a later one with the same PID.
	startTime uint64
	threads   map[int]threadCounters
	quotas    []evidence.Quota
}

type threadCounters struct {
	voluntarySwitches   uint64
	involuntarySwitches uint64
	runQueueWait        time.Duration
}

// Start takes the first snapshot of a process.
func Start(pid int) (*Watch, error) {
	if runtime.GOOS != "linux" {
		return nil, fmt.Errorf("the host is read from /proc and cgroups, which Linux has and %s has not", runtime.GOOS)
	}
	return start("/", pid)
}

func start(root string, pid int) (*Watch, error) {
	proc, err := procfs.NewFS(filepath.Join(root, "proc"))
	if err != nil {
		return nil, err
	}
	process, err := proc.Proc(pid)
	if err != nil {
		return nil, errNoProcess
	}
	w := &Watch{root: root, proc: proc, process: process, env: runtimeSettings(process), threads: map[int]threadCounters{}}
	w.first, err = w.read()
	if err != nil {
		return nil, err
	}
	return w, nil
}

// runtimeSettings returns the environment variables that tune the Go runtime, or nil if they cannot be read.
func runtimeSettings(process procfs.Proc) map[string]string {
	environ, err := process.Environ()
	if err != nil {
		return nil
	}
	settings := map[string]string{}
	for _, setting := range environ {
		name, value, _ := strings.Cut(setting, "=")
		if name == "GOGC" || name == "GOMEMLIMIT" || name == "GOMAXPROCS" {
			settings[name] = value
		}
	}
	return settings
}

// Since returns what was counted since the start. It fails once the process has ended.
func (w *Watch) Since() (*evidence.Host, error) {
	now, err := w.read()
	if err != nil || now.startTime != w.first.startTime {
		return nil, fmt.Errorf("process %d has ended", w.process.PID)
	}
	first := &w.first
	h := now.Host
	h.PID = w.process.PID
	h.Env = w.env
	h.Window = evidence.Window{Start: first.Window.Start, Duration: now.Window.Start.Sub(first.Window.Start)}
	h.UserTime = increase(first.UserTime, h.UserTime)
	h.SystemTime = increase(first.SystemTime, h.SystemTime)
	h.MachineTime = increase(first.MachineTime, h.MachineTime)
	h.IdleTime = increase(first.IdleTime, h.IdleTime)
	h.SoftIRQTime = increase(first.SoftIRQTime, h.SoftIRQTime)
	h.StealTime = increase(first.StealTime, h.StealTime)
	h.ListenOverflows = increase(first.ListenOverflows, h.ListenOverflows)
	h.ListenDrops = increase(first.ListenDrops, h.ListenDrops)
	h.IOCalls = increase(first.IOCalls, h.IOCalls)
	h.IOBytes = increase(first.IOBytes, h.IOBytes)
	maps.Copy(w.threads, now.threads)
	for id, after := range w.threads {
		before := first.threads[id]
		h.VoluntarySwitches += increase(before.voluntarySwitches, after.voluntarySwitches)
		h.InvoluntarySwitches += increase(before.involuntarySwitches, after.involuntarySwitches)
		h.RunQueueWait += increase(before.runQueueWait, after.runQueueWait)
	}
	h.Quota = limitingQuota(first.quotas, now.quotas)
	return &h, nil
}

// increase returns after-before, or 0 if the counter went down.
func increase[T uint64 | time.Duration](before, after T) T { return max(before, after) - before }

func (w *Watch) read() (snapshot, error) {
	var s snapshot
	s.Window.Start = time.Now()
	stat, isRunning := runningStat(w.process)
	if !isRunning {
		return s, errNoProcess
	}
	s.startTime = stat.Starttime
	s.UserTime = time.Duration(stat.UTime) * tick
	s.SystemTime = time.Duration(stat.STime) * tick
	s.Threads = stat.NumThreads
	if status, err := w.process.NewStatus(); err == nil {
		s.RSS = status.VmRSS
		s.CPUs = len(status.CpusAllowedList)
	}
	if io, err := w.process.IO(); err == nil {
		s.IOCalls = io.SyscR + io.SyscW
		s.IOBytes = io.RChar + io.WChar
	}
	if network, err := w.process.Netstat(); err == nil {
		s.ListenOverflows = countOrZero(network.ListenOverflows)
		s.ListenDrops = countOrZero(network.ListenDrops)
	}
	if machine, err := w.proc.Stat(); err == nil {
		s.setMachineTimes(machine.CPUTotal)
	}
	s.threads = w.readThreads()
	s.quotas = w.readQuotas()
	return s, nil
}

// runningStat reads /proc/PID/stat. It reports false for a process that is gone or is a zombie.
func runningStat(process procfs.Proc) (procfs.ProcStat, bool) {
	stat, err := process.Stat()
	return stat, err == nil && stat.State != "Z"
}

func (w *Watch) readThreads() map[int]threadCounters {
	byID := map[int]threadCounters{}
	threads, _ := w.proc.AllThreads(w.process.PID) // an exit is noticed by the next snapshot
	for _, thread := range threads {
		status, err := thread.NewStatus()
		if err != nil {
			continue // the thread has just exited
		}
		scheduler, _ := thread.Schedstat() // not every kernel has it
		byID[thread.PID] = threadCounters{
			voluntarySwitches:   status.VoluntaryCtxtSwitches,
			involuntarySwitches: status.NonVoluntaryCtxtSwitches,
			runQueueWait:        time.Duration(scheduler.WaitingNanoseconds),
		}
	}
	return byID
}

func (s *snapshot) setMachineTimes(cpu procfs.CPUStat) {
	// Guest time is left out, because User and Nice include it.
	s.MachineTime = wholeTicks(cpu.User + cpu.Nice + cpu.System + cpu.Idle + cpu.Iowait + cpu.IRQ + cpu.SoftIRQ + cpu.Steal)
	s.IdleTime = wholeTicks(cpu.Idle + cpu.Iowait)
	s.SoftIRQTime = wholeTicks(cpu.SoftIRQ)
	s.StealTime = wholeTicks(cpu.Steal)
}

// wholeTicks converts procfs's seconds back to a duration, without their rounding error.
func wholeTicks(seconds float64) time.Duration {
	return time.Duration(math.Round(seconds/tick.Seconds())) * tick
}

func countOrZero(counter *float64) uint64 {
	if counter == nil {
		return 0
	}
	return uint64(*counter)
}
