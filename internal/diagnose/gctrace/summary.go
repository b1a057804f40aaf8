// Package gctrace reads the lines that a Go program prints under GODEBUG=gctrace=1, from Go 1.5 on, out of
// a log of any length.
package gctrace

// A Cycle is one garbage collection. Times are milliseconds unless named otherwise, and a megabyte is the
// runtime's: 1<<20 bytes, rounded down.
type Cycle struct {
	Number int64 `json:"number"`
	// AtSeconds counts from the start of the process.
	AtSeconds float64 `json:"at_seconds"`
	// CPUPercent is the collector's part of all the CPU that GOMAXPROCS has offered since the process started.
	CPUPercent float64 `json:"cpu_percent"`
	// PauseMS is both stops of the world together. MarkMS is concurrent: the program runs meanwhile.
	PauseMS float64 `json:"pause_ms"`
	MarkMS  float64 `json:"mark_ms"`
	// These are CPU time. Assists are marking that the program's own goroutines were made to do.
	PauseCPUMS      float64 `json:"pause_cpu_ms"`
	AssistCPUMS     float64 `json:"assist_cpu_ms"`
	BackgroundCPUMS float64 `json:"background_cpu_ms"`
	IdleCPUMS       float64 `json:"idle_cpu_ms"`
	// StartMB and EndMB are the heap when marking began and ended. LiveMB is what survived.
	StartMB float64 `json:"start_mb"`
	EndMB   float64 `json:"end_mb"`
	LiveMB  float64 `json:"live_mb"`
	GoalMB  float64 `json:"goal_mb"`
	// StacksMB and GlobalsMB are zero before Go 1.18.
	StacksMB  float64 `json:"stacks_mb"`
	GlobalsMB float64 `json:"globals_mb"`
	Procs     int     `json:"procs"`
	Forced    bool    `json:"forced,omitempty"`
}

// Totals are sums and peaks over cycles.
type Totals struct {
	Cycles int64 `json:"cycles"`
	Forced int64 `json:"forced"`

	MaxPauseMS float64 `json:"max_pause_ms"`
	MaxMarkMS  float64 `json:"max_mark_ms"`
	MaxHeapMB  float64 `json:"max_heap_mb"`
	MaxLiveMB  float64 `json:"max_live_mb"`
	MinLiveMB  float64 `json:"min_live_mb"`
	MaxGoalMB  float64 `json:"max_goal_mb"`

	PauseMS         float64 `json:"pause_ms"`
	MarkMS          float64 `json:"mark_ms"`
	PauseCPUMS      float64 `json:"pause_cpu_ms"`
	AssistCPUMS     float64 `json:"assist_cpu_ms"`
	BackgroundCPUMS float64 `json:"background_cpu_ms"`
	IdleCPUMS       float64 `json:"idle_cpu_ms"`
	// AllocatedMB is how far the heap grew from each cycle's live size to the next one's end.
	AllocatedMB float64 `json:"allocated_mb"`
}

// A Point of a timeline stands for one cycle, or for several in a row, whose peaks it keeps.
type Point struct {
	// Seconds is when its last cycle began. After a restart it goes on counting, so that it never falls.
	Seconds float64 `json:"seconds"`
	// CPUPercent is the last one reported.
	CPUPercent float64 `json:"cpu_percent"`
	// Restart says that a new process starts within this point.
	Restart bool `json:"restart,omitempty"`
	Totals
}

// A Process is the cycles of one process in a log.
type Process struct {
	First Cycle `json:"first"`
	Last  Cycle `json:"last"`
	Totals
}

// A Summary is what a log says, in a size that does not depend on the log's.
type Summary struct {
	// Totals and Timeline cover every process but the Go tools.
	Totals
	// Timeline has at most maxPoints points.
	Timeline []Point `json:"timeline"`
	// Last is the latest cycle. Its CPUPercent is the last figure reported.
	Last Cycle `json:"last"`
	// Longest is the process with the most cycles. Trends are to be read from it, not across restarts.
	Longest  Process `json:"longest"`
	Restarts int64   `json:"restarts"`
	// Seconds is the time from each process's first cycle to its last, added up.
	Seconds float64 `json:"seconds"`
	// ToolCycles were left out: the go command, the compiler and the linker printed them under go run.
	ToolCycles int64 `json:"tool_cycles,omitempty"`
}

// maxPoints bounds a timeline.
const maxPoints = 1024
