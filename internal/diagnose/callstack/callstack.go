// Package callstack holds the stacks of another Go program, and tells that program's own frames from those of
// the standard library and of its dependencies.
package callstack

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/google/pprof/profile"
)

// A Frame is one line of one function.
type Frame struct {
	Function string `json:"function"`
	File     string `json:"file"`
	Line     int    `json:"line"`
}

// Name is the function without its package's directory or its type arguments: "sql.(*DB).conn".
func (f Frame) Name() string {
	name := f.Function
	if open, end := strings.IndexByte(name, '['), strings.LastIndexByte(name, ']'); 0 <= open && open < end {
		name = name[:open] + name[end+1:]
	}
	return name[strings.LastIndexByte(name, '/')+1:]
}

// String names the frame for a sentence: "main.copyReply (server.go:41)".
func (f Frame) String() string {
	if f.File == "" {
		return f.Name()
	}
	return f.Name() + " (" + path.Base(f.File) + ":" + strconv.Itoa(f.Line) + ")"
}

// In reports whether the function's name starts with one of the prefixes.
func (f Frame) In(prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(f.Function, prefix) })
}

// A Stack runs from the innermost call outwards. An inlined call has a frame like any other.
type Stack []Frame

// Of returns the stack of a profile's sample, less the frames that have no symbol.
func Of(s *profile.Sample) Stack {
	depth := 0
	for _, location := range s.Location {
		depth += len(location.Line)
	}
	return Append(make(Stack, 0, depth), s)
}

// Append appends a sample's frames to stack, so that a caller can reuse its memory.
func Append(stack Stack, s *profile.Sample) Stack {
	for _, location := range s.Location {
		for _, line := range location.Line {
			if line.Function != nil {
				stack = append(stack, Frame{Function: line.Function.Name, File: line.Function.Filename, Line: int(line.Line)})
			}
		}
	}
	return stack
}

// Has reports whether any function's name starts with one of the prefixes.
func (s Stack) Has(prefixes ...string) bool { return s.Index(prefixes...) >= 0 }

// Index is the innermost frame whose function's name starts with one of the prefixes, or -1.
func (s Stack) Index(prefixes ...string) int {
	return slices.IndexFunc(s, func(f Frame) bool { return f.In(prefixes...) })
}

// Entry is the function that the goroutine was started to run, below any wrapper that starts goroutines for
// others, such as sync.WaitGroup.Go and errgroup.Group.Go.
func (s Stack) Entry() string {
	for _, f := range slices.Backward(s) {
		if !f.In("runtime.goexit", "runtime.main") && !strings.Contains(f.Function, ".gowrap") && !strings.Contains(f.Function, "Group).Go.func") {
			return f.Function
		}
	}
	return ""
}

// InHandler reports whether an HTTP or gRPC server has handed a request to the code on this stack. Each message of
// a gRPC stream counts as a request.
func (s Stack) InHandler() bool {
	return !s.AwaitsMessage() && slices.ContainsFunc(s, func(f Frame) bool {
		return strings.HasSuffix(f.Function, ".ServeHTTP") || f.In("google.golang.org/grpc.(*Server).handleStream")
	})
}

// AwaitsMessage reports whether a gRPC handler is reading its client's next message.
func (s Stack) AwaitsMessage() bool { return s.Has("google.golang.org/grpc.(*serverStream).RecvMsg") }

// Profiling reports whether the stack is the profiler's or the tracer's own work.
func (s Stack) Profiling() bool {
	for _, f := range s {
		switch {
		case !f.In("runtime", "net/http/pprof."), f.In("runtime.traceback"): // runtime.Callers is the program's own work
		case f.In("runtime/pprof.Do", "runtime/pprof.WithLabels", "runtime/trace.WithRegion"): // and these only label it
			return false
		case f.In("runtime/pprof.", "runtime/trace.", "net/http/pprof.", "runtime.trace", "runtime.(*trace", "runtime.ReadTrace"):
			return true
		}
	}
	return false
}

// InKernel reports whether the stack is in a system call of Linux that the program made, and not the runtime.
func (s Stack) InKernel() bool { return s.Has("syscall.RawSyscall") }

// InRawCall reports whether the stack is in a raw system call. The scheduler is not told of those, so no trace has them.
func (s Stack) InRawCall() bool { return s.InKernel() && !s.Has("syscall.Syscall") }

// Reads reports whether the stack is in a read of a socket or a file.
func (s Stack) Reads() bool { return s.Has("internal/poll.(*FD).Read", "internal/poll.(*FD).Pread") }

// Writes reports whether the stack is in a write to a socket or a file.
func (s Stack) Writes() bool { return s.Has("internal/poll.(*FD).Write", "internal/poll.(*FD).Pwrite") }
