// Package diagnose analyses the evidence about a Go service: it names the bottleneck, and the source lines that cost most.
//
// A new kind of finding needs a Kind below, a rule in a file of that name, and an entry in analysis.rules. gaps.go says
// which evidence it needs, limit.go which Limit it implies, and level.go how two runs are compared.
package diagnose

import (
	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
	"github.com/fullbore-go/fullbore/internal/diagnose/tracedigest"
)

// A Limit is what keeps a service from doing more.
type Limit string

// The limits.
const (
	LimitCPU     Limit = "cpu"
	LimitGC      Limit = "gc"
	LimitLock    Limit = "lock"
	LimitWaiting Limit = "waiting"
	LimitQuota   Limit = "quota"
	LimitIdle    Limit = "idle"
	// LimitUnknown is for evidence that does not say how busy the service is.
	LimitUnknown Limit = "unknown"
)

// A Verdict is the outcome of a diagnosis in one word.
type Verdict string

// The verdicts. Clear requires a service that is not idle, and the evidence for every kind.
const (
	HasFindings  Verdict = "findings"
	Clear        Verdict = "clear"
	Inconclusive Verdict = "inconclusive"
)

// A Kind is a class of slowdown. Each has one rule, in a file of its name.
type Kind string

// The kinds.
const (
	Allocation      Kind = "allocation"
	GC              Kind = "gc"
	LockContention  Kind = "lock_contention"
	ConnectionChurn Kind = "connection_churn"
	StackGrowth     Kind = "stack_growth"
	SmallIO         Kind = "small_io"
	GoroutineLeak   Kind = "goroutine_leak"
	HeapGrowth      Kind = "heap_growth"
	Blocked         Kind = "blocked"
	CPUThrottled    Kind = "cpu_throttled"
	CPU             Kind = "cpu"
)

// A Diagnosis is what `fullbore diagnose --json` prints. Its strings come from another program: escape them.
type Diagnosis struct {
	Format   int       `json:"format"`
	Limit    Limit     `json:"limit"`
	Why      string    `json:"why"`      // one sentence, with the numbers that decided the limit
	Findings []Finding `json:"findings"` // the most costly first; never nil
	Verdict  Verdict   `json:"verdict"`
	// NotJudged is what the evidence could neither show nor rule out. It is nil only in an earlier release's JSON.
	NotJudged []Gap  `json:"not_judged"`
	GC        *GCLog `json:"gc,omitempty"`
	Usage     Usage  `json:"usage"`
	// PerRequest is set when a load drove the service.
	PerRequest *PerRequest `json:"per_request,omitempty"`
	// Notes start with those of the evidence.
	Notes []string `json:"notes"`
	// Timeline has the collections of the gctrace log, or else of the execution trace.
	Timeline []Cycle `json:"-"`
	// RawCalls says that most system calls are raw ones, which Trace lacks.
	RawCalls bool `json:"-"`
	// Trace is what the execution trace held, if there was one, and Program tells whose code a frame is.
	Trace   *tracedigest.Digest `json:"-"`
	Program callstack.Program   `json:"-"`

	analysis *analysis
}

// A Gap is evidence that is missing.
type Gap struct {
	// Kinds are those that cannot be judged without it. It is empty if the loss may affect any kind.
	Kinds   []Kind `json:"kinds"`
	Missing string `json:"missing"` // "there is no CPU profile"
	Fix     string `json:"fix"`
}

// A Finding is one slowdown, at the program's own line. Function, File and Line are empty where no line is to
// blame, as with a quota, or where the evidence has no stacks.
type Finding struct {
	Kind Kind `json:"kind"`
	callstack.Frame
	Share    float64 `json:"share"`    // from 0 to 1
	ShareOf  string  `json:"share_of"` // completes "40% of …": "CPU time", "allocated bytes"
	Evidence string  `json:"evidence"`
	Advice   string  `json:"advice"`
	// Tentative says that something harmless would leave the same evidence. Evidence then says what would settle it.
	Tentative bool `json:"tentative,omitempty"`
	// Cost ranks findings of different kinds: about the part of the service's time that is at stake.
	Cost  float64 `json:"cost"`
	Level Level   `json:"level,omitzero"`
	// Stack is the costliest stack through the line, with the library's frames above it.
	Stack   callstack.Stack `json:"stack,omitempty"`
	Related []Site          `json:"related,omitempty"`
	Source  []SourceLine    `json:"source,omitempty"`
	// Escape is the compiler's reason for putting the line's value on the heap.
	Escape string `json:"escape,omitempty"`
}

// A Site is another line that has a part in a finding.
type Site struct {
	Role string `json:"role"` // "started at", "held at", "also allocates"
	callstack.Frame
	Share float64 `json:"share,omitempty"` // of the same whole as the finding's
}

// A SourceLine is one line of the excerpt around a finding.
type SourceLine struct {
	Line  int     `json:"line"`
	Text  string  `json:"text"`
	Share float64 `json:"share,omitempty"` // of what the finding measures, spent in or under this line
}

// A GCLog sums up a gctrace log.
type GCLog struct {
	Cycles     int     `json:"cycles"`
	CPUPercent float64 `json:"cpu_percent"` // the last figure that the runtime reported
	MaxPauseMs float64 `json:"max_pause_ms"`
	MaxMarkMs  float64 `json:"max_mark_ms"` // concurrent, and so no pause
}

// Usage is what the service used over the run. A figure that the evidence does not give is zero.
type Usage struct {
	Seconds             float64 `json:"seconds,omitempty"`
	Cores               float64 `json:"cores,omitempty"` // CPU seconds a second
	Procs               int     `json:"gomaxprocs,omitempty"`
	GCShare             float64 `json:"gc_share,omitempty"` // of the CPU time used
	AllocBytesPerSecond float64 `json:"alloc_bytes_per_second,omitempty"`
	LiveHeapBytes       float64 `json:"live_heap_bytes,omitempty"`
	Goroutines          int     `json:"goroutines,omitempty"`

	GCShareRange             Range `json:"gc_share_range,omitzero"`
	AllocBytesPerSecondRange Range `json:"alloc_bytes_per_second_range,omitzero"`
	LiveHeapBytesRange       Range `json:"live_heap_bytes_range,omitzero"`
}

// PerRequest is the service's cost for each request of the load.
type PerRequest struct {
	Rate float64 `json:"rate"` // requests a second
	// Paced says that the load set the rate.
	Paced           bool    `json:"paced,omitempty"`
	CPUMicroseconds float64 `json:"cpu_us"`
	AllocBytes      float64 `json:"alloc_bytes"`
	Allocs          float64 `json:"allocs"`
	Syscalls        float64 `json:"syscalls,omitempty"` // zero if they could not be counted

	RateRange       Range `json:"rate_range,omitzero"`
	CPURange        Range `json:"cpu_us_range,omitzero"`
	AllocBytesRange Range `json:"alloc_bytes_range,omitzero"`
	AllocsRange     Range `json:"allocs_range,omitzero"`
	SyscallsRange   Range `json:"syscalls_range,omitzero"`
}

// A Cycle is one garbage collection. Sizes are in bytes.
type Cycle struct {
	AtSeconds  float64
	PauseMs    float64
	MarkMs     float64
	HeapBefore float64 // when marking ended
	HeapLive   float64
	HeapGoal   float64
}

// Options say where to look beside the evidence.
type Options struct {
	// Source is the program's source tree. Setting it also runs the compiler's escape analysis there.
	Source string
}
