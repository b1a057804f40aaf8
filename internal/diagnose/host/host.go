// Package host reads what Linux counts about a process: its CPU time, its cgroup's quota, and the machine's strain.
package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
)

// tick is the unit of /proc's CPU times, on every architecture that Go runs on.
const tick = 10 * time.Millisecond

// A Watch measures a process from the moment it was made.
type Watch struct {
	root  fs.FS
	pid   int
	env   map[string]string
	first reading
	// threads keeps the latest counts of threads that have ended since.
	threads map[string]thread
}

type reading struct {
	evidence.Host
	// started tells the process from a later one with its number.
	started uint64
	threads map[string]thread
	quotas  []evidence.Quota
}

type thread struct{ voluntary, involuntary, waited uint64 }

// Start takes the first reading of a process.
func Start(pid int) (*Watch, error) {
	if runtime.GOOS != "linux" {
		return nil, fmt.Errorf("the host is read from /proc and cgroups, which Linux has and %s has not", runtime.GOOS)
	}
	return start(os.DirFS("/"), pid)
}

func start(root fs.FS, pid int) (*Watch, error) {
	w := &Watch{root: root, pid: pid, threads: map[string]thread{}}
	var err error
	w.first, err = w.read()
	if err != nil {
		return nil, err
	}
	if environ, err := fs.ReadFile(root, w.path("environ")); err == nil {
		w.env = map[string]string{}
		for setting := range strings.SplitSeq(string(environ), "\x00") {
			if name, value, _ := strings.Cut(setting, "="); name == "GOGC" || name == "GOMEMLIMIT" || name == "GOMAXPROCS" {
				w.env[name] = value
			}
		}
	}
	return w, nil
}

// Since returns what was counted since the start. It fails once the process has ended.
func (w *Watch) Since() (*evidence.Host, error) {
	now, err := w.read()
	if err != nil || now.started != w.first.started {
		return nil, fmt.Errorf("process %d has ended", w.pid)
	}
	h, first := now.Host, &w.first
	h.PID, h.Env = w.pid, w.env
	h.Window = evidence.Window{Start: first.Window.Start, Duration: now.Window.Start.Sub(first.Window.Start)}
	h.UserTime, h.SystemTime = rise(first.UserTime, h.UserTime), rise(first.SystemTime, h.SystemTime)
	h.MachineTime, h.IdleTime = rise(first.MachineTime, h.MachineTime), rise(first.IdleTime, h.IdleTime)
	h.SoftIRQTime, h.StealTime = rise(first.SoftIRQTime, h.SoftIRQTime), rise(first.StealTime, h.StealTime)
	h.ListenOverflows, h.ListenDrops = rise(first.ListenOverflows, h.ListenOverflows), rise(first.ListenDrops, h.ListenDrops)
	h.IOCalls, h.IOBytes = rise(first.IOCalls, h.IOCalls), rise(first.IOBytes, h.IOBytes)
	for id, t := range now.threads {
		w.threads[id] = t
	}
	for id, t := range w.threads {
		before := first.threads[id]
		h.VoluntarySwitches += rise(before.voluntary, t.voluntary)
		h.InvoluntarySwitches += rise(before.involuntary, t.involuntary)
		h.RunQueueWait += time.Duration(rise(before.waited, t.waited))
	}
	h.Quota = limiting(first.quotas, now.quotas)
	return &h, nil
}

func rise[T uint64 | time.Duration](before, after T) T { return max(before, after) - before }

func (w *Watch) path(name string) string { return "proc/" + strconv.Itoa(w.pid) + "/" + name }

func (w *Watch) read() (reading, error) {
	r := reading{Host: evidence.Host{Window: evidence.Window{Start: time.Now()}}, threads: map[string]thread{}}
	stat := statOf(w.root, strconv.Itoa(w.pid))
	if stat == nil {
		return r, errors.New("there is no such process on this machine; one in a container has another number here than inside")
	}
	r.UserTime, r.SystemTime, r.started = ticks(stat[statUser]), ticks(stat[statSystem]), count(stat[statStarted])
	status := table(text(w.root, w.path("status")))
	r.Threads, r.RSS, r.CPUs = int(count(status["Threads"])), count(status["VmRSS"])<<10, listed(status["Cpus_allowed_list"])
	io := table(text(w.root, w.path("io")))
	r.IOCalls, r.IOBytes = count(io["syscr"])+count(io["syscw"]), count(io["rchar"])+count(io["wchar"])
	tasks, _ := fs.ReadDir(w.root, w.path("task"))
	for _, task := range tasks {
		folder := w.path("task/" + task.Name())
		status := table(text(w.root, folder+"/status"))
		t := thread{voluntary: count(status["voluntary_ctxt_switches"]), involuntary: count(status["nonvoluntary_ctxt_switches"])}
		if times := strings.Fields(text(w.root, folder+"/schedstat")); len(times) > 1 {
			t.waited = count(times[1])
		}
		r.threads[task.Name()] = t
	}
	r.readMachine(text(w.root, "proc/stat"))
	r.readNetwork(text(w.root, w.path("net/netstat")))
	r.quotas = quotas(w.root, text(w.root, w.path("cgroup")))
	return r, nil
}

func (r *reading) readMachine(stat string) {
	first, _, _ := strings.Cut(stat, "\n")
	// The guest times that follow these eight are a part of the first two.
	const idle, iowait, softirq, steal = 4, 5, 7, 8
	if times := strings.Fields(first); len(times) > steal {
		for _, spent := range times[1 : steal+1] {
			r.MachineTime += ticks(spent)
		}
		r.IdleTime, r.SoftIRQTime, r.StealTime = ticks(times[idle])+ticks(times[iowait]), ticks(times[softirq]), ticks(times[steal])
	}
}

// readNetwork reads a line of names above a line of values.
func (r *reading) readNetwork(netstat string) {
	var names []string
	for line := range strings.Lines(netstat) {
		values := strings.Fields(line)
		for i := range min(len(names), len(values)) {
			switch names[i] {
			case "ListenOverflows":
				r.ListenOverflows = count(values[i])
			case "ListenDrops":
				r.ListenDrops = count(values[i])
			}
		}
		names = values
	}
}

// The fields of /proc/PID/stat, counted from the one after the program's name.
const (
	statState   = 0
	statGroup   = 2
	statUser    = 11
	statSystem  = 12
	statStarted = 19
)

// statOf is nil for a process that does not run.
func statOf(root fs.FS, pid string) []string {
	stat := text(root, "proc/"+pid+"/stat")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]) // the name may hold anything
	if len(fields) <= statStarted || fields[statState] == "Z" {
		return nil
	}
	return fields
}

// text is empty for a file that this kernel or this user does not have.
func text(root fs.FS, path string) string {
	data, _ := fs.ReadFile(root, path)
	return string(data)
}

// table maps the first word of each line to the second.
func table(text string) map[string]string {
	values := map[string]string{}
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 1 {
			values[strings.TrimSuffix(words[0], ":")] = words[1]
		}
	}
	return values
}

func count(text string) uint64 {
	n, _ := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	return n
}

func ticks(text string) time.Duration { return time.Duration(count(text)) * tick }

// listed counts the members of a list such as 0-3,8.
func listed(list string) (n int) {
	for span := range strings.SplitSeq(list, ",") {
		if from, to, is := strings.Cut(span, "-"); is {
			n += int(rise(count(from), count(to))) + 1
		} else if span != "" {
			n++
		}
	}
	return n
}
