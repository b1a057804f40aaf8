// Package evidence holds what was gathered about one Go process, reads it from files, and saves it.
package evidence

import (
	"time"

	"github.com/google/pprof/profile"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose/gctrace"
	"github.com/fullbore-go/fullbore/internal/diagnose/tracedigest"
	"github.com/fullbore-go/fullbore/internal/load/result"
)

// Evidence is all that is known of a process. Any part may be missing: nil, or empty.
//
// It includes the profiler's own work, under runtime/pprof, runtime/trace and net/http/pprof.
type Evidence struct {
	// Target describes the address, the command or the files, for display.
	Target string
	// Live says that it was collected from a running process, now or in a saved run.
	Live bool
	// Window is the whole of a live run. Partial says that it was cut short.
	Window  Window
	Partial bool
	// GoVersion, such as "go1.26.1", is known only of a process on this machine.
	GoVersion string

	// CPU has the sample types samples and cpu. A live run takes it while no trace is running.
	CPU *Profile
	// Heaps are heap profiles as the process gave them, oldest first, each with the sample types
	// alloc_objects, alloc_space, inuse_objects and inuse_space. A live run forces a collection for the first
	// and the last. Those between are as of the latest natural one, so neighbours may be equal.
	Heaps []*Profile
	// Allocs is the last of Heaps less the first: alloc_* is what was allocated between them, and inuse_* how
	// the live heap changed, which may be negative. With one heap profile it is that one, and Cumulative.
	Allocs *Profile
	// Mutex and Block have the sample types contentions and delay, and are differences in the same way. They
	// have no samples unless the program turned them on.
	Mutex, Block *Profile
	// Goroutines are goroutine profiles, oldest first. A text dump appears here too, as a profile.
	// Those of a live run are all taken under load.
	Goroutines []*Profile
	// Dumps are the text dumps (debug=2), oldest first. A live run has one from its start and one from its end.
	Dumps []*Dump
	// Trace is an execution trace, not yet parsed. A live run takes it last, still under load.
	Trace *Trace
	// MemStats are readings of runtime.MemStats, oldest first. A live run has two, at either end of the CPU
	// profile, with none of its own forced collections between them.
	MemStats []MemStats
	// GC is what a gctrace said.
	GC *gctrace.Summary
	// Host is what the kernel said over the time of the CPU profile.
	Host *Host
	// Load is the result of the load that drove the process. Each Window has its own part of the requests.
	Load *result.Run

	Notes []Note
}

// A Window is the time that a piece of evidence covers. A snapshot has only a Start. What is unknown is zero.
type Window struct {
	Start    time.Time     `json:"start,omitzero"`
	Duration time.Duration `json:"duration_ns,omitempty"`
	// Requests is how many requests of the load ended in it.
	Requests float64 `json:"requests,omitempty"`
}

// A Profile is a pprof profile and the time that it covers.
type Profile struct {
	*profile.Profile
	Window Window
	// Cumulative says that it counts from the start of the process, because there was no earlier one to subtract.
	Cumulative bool
	// Source is the file that it was read from, if any.
	Source string
	// size is how many bytes it takes of a Budget.
	size int
}

// A Trace is the bytes of an execution trace.
type Trace struct {
	Data []byte
	// Digest is set if the trace has been read already, to check a file.
	Digest *tracedigest.Digest
	Window Window
	Source string
}

// A Dump is the stack of every goroutine at one moment.
type Dump struct {
	At time.Time `json:"at,omitzero"`
	// Groups has the largest first.
	Groups []Group `json:"groups"`
	// Truncated says that the text was cut short, as the runtime does at 64 MiB.
	Truncated bool   `json:"truncated,omitempty"`
	Source    string `json:"-"`
}

// A Group is goroutines with the same state, stack and creator.
type Group struct {
	// State is the runtime's word, such as "chan receive", "IO wait" or "sync.Mutex.Lock".
	State string `json:"state"`
	// Stack has the innermost call first.
	Stack callstack.Stack `json:"stack"`
	// CreatedBy is the go statement. It is zero for the main goroutine.
	CreatedBy callstack.Frame `json:"created_by,omitzero"`
	// IDs has one entry for each goroutine, in rising order. The runtime never uses one twice, so an ID in two
	// dumps is the same goroutine.
	IDs []int64 `json:"ids"`
	// LongestWait is in whole minutes, as the runtime reports it. LongWaiters have waited a minute or more.
	LongestWait time.Duration `json:"longest_wait_ns,omitempty"`
	LongWaiters int           `json:"long_waiters,omitempty"`
	// Leaked counts those that the runtime has proved can never wake. It looks only for the goroutineleak profile.
	Leaked int `json:"leaked,omitempty"`
}

// MemStats is the part of runtime.MemStats that a heap profile's text form ends with. Sizes are bytes.
type MemStats struct {
	At          time.Time `json:"at,omitzero"`
	TotalAlloc  uint64    `json:"total_alloc"`
	Mallocs     uint64    `json:"mallocs"`
	Frees       uint64    `json:"frees"`
	Sys         uint64    `json:"sys"`
	HeapAlloc   uint64    `json:"heap_alloc"`
	HeapInuse   uint64    `json:"heap_inuse"`
	HeapObjects uint64    `json:"heap_objects"`
	StackInuse  uint64    `json:"stack_inuse"`
	NextGC      uint64    `json:"next_gc"`
	MaxRSS      uint64    `json:"max_rss"`
	NumGC       uint64    `json:"num_gc"`
	NumForcedGC uint64    `json:"num_forced_gc"`
	// GCCPUFraction is the collector's part of all the CPU that GOMAXPROCS has offered since the process started.
	GCCPUFraction float64 `json:"gc_cpu_fraction"`
	// Pauses are those of the latest cycles, at most 256, oldest first. The last belongs to cycle NumGC.
	Pauses []Pause `json:"pauses"`
	// AfterGC says that a collection was forced just before, so that HeapAlloc is close to the live heap.
	AfterGC bool `json:"after_gc,omitempty"`
}

// A Pause is how long one cycle stopped the world in all.
type Pause struct {
	End      time.Time     `json:"end"`
	Duration time.Duration `json:"duration_ns"`
}

// Host is what the kernel counted during a window.
type Host struct {
	PID    int    `json:"pid"`
	Window Window `json:"window"`
	// CPUs is how many the process may run on.
	CPUs int `json:"cpus"`
	// Env has those of GOGC, GOMEMLIMIT and GOMAXPROCS that the process started with. It is nil if unreadable.
	Env map[string]string `json:"env"`

	UserTime   time.Duration `json:"user_ns"`
	SystemTime time.Duration `json:"system_ns"`
	// RunQueueWait is how long its threads were ready to run and had no CPU.
	RunQueueWait        time.Duration `json:"run_queue_wait_ns"`
	VoluntarySwitches   uint64        `json:"voluntary_switches"`
	InvoluntarySwitches uint64        `json:"involuntary_switches"`
	// IOCalls counts its read and write system calls, and IOBytes what they carried. Both are zero for the process
	// of another user.
	IOCalls uint64 `json:"io_calls"`
	IOBytes uint64 `json:"io_bytes"`
	// Threads and RSS, in bytes, are as at the end.
	Threads int    `json:"threads"`
	RSS     uint64 `json:"rss"`

	// These add up all of the machine's CPUs. MachineTime includes idle time.
	MachineTime time.Duration `json:"machine_ns"`
	IdleTime    time.Duration `json:"idle_ns"`
	SoftIRQTime time.Duration `json:"softirq_ns"`
	StealTime   time.Duration `json:"steal_ns"`

	// These count over the process's network namespace: connections lost to a full accept queue, and for any cause.
	ListenOverflows uint64 `json:"listen_overflows"`
	ListenDrops     uint64 `json:"listen_drops"`

	// Quota is nil if no cgroup limits the process's CPU.
	Quota *Quota `json:"quota,omitempty"`
}

// A Quota is the CPU limit of the cgroup that holds a process back most: its own, or an ancestor.
type Quota struct {
	Cgroup string `json:"cgroup"`
	// Version is 1 or 2.
	Version int `json:"version"`
	// The cgroup may use Limit of CPU time in each Period.
	Limit  time.Duration `json:"limit_ns"`
	Period time.Duration `json:"period_ns"`
	// Periods counts those of the window in which it ran, and Throttled those in which it was stopped.
	Periods   uint64 `json:"periods"`
	Throttled uint64 `json:"throttled"`
	// ThrottledTime adds up over CPUs, so it can exceed the window.
	ThrottledTime time.Duration `json:"throttled_ns"`
}

// Cores returns the quota as a number of cores.
func (q *Quota) Cores() float64 { return float64(q.Limit) / float64(q.Period) }

// A Note says what is missing or doubtful.
type Note struct {
	// About is a file's name, or a part of the evidence such as "mutex profile".
	About string `json:"about"`
	Text  string `json:"text"`
	// Fix, if any, says how to get it.
	Fix string `json:"fix,omitempty"`
	// Lost says that evidence is missing which might have shown a fault.
	Lost bool `json:"lost,omitempty"`
}
