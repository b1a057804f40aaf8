package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"reflect"
	"runtime"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fullbore-go/fullbore/internal/load/generator"
	"github.com/fullbore-go/fullbore/internal/load/result"
)

const causePanic, causeError = "panic", "error"

var (
	errRunOver = errors.New("the run is over")
	errNoLoop  = errors.New("the function returned before it called Next; put the work in a loop, for u.Next() { … }")
	errGoexit  = errors.New("the user's goroutine exited, as it does in t.Fatal; return an error instead")

	// stepPanicked is the failure of a step that did not return. It is the iteration's only if the scenario recovers.
	stepPanicked = &failure{cause: causePanic, err: errors.New("a step panicked"), unanswered: true}
)

// A failure is why a step or an iteration failed.
type failure struct {
	cause string
	err   error
	// unanswered says that no response came, so that the time taken is no latency.
	unanswered bool
}

func classify(cause string, err error) *failure {
	network, isNetwork := errors.AsType[net.Error](err)
	code := status.Code(err)
	if errors.Is(err, context.DeadlineExceeded) || isNetwork && network.Timeout() || code == codes.DeadlineExceeded {
		return &failure{cause: result.CauseTimeout, err: err}
	}
	_, fromSocket := errors.AsType[*net.OpError](err)
	_, fromClient := errors.AsType[*url.Error](err)
	return &failure{cause, err, fromSocket || fromClient || errors.Is(err, io.ErrUnexpectedEOF) || code == codes.Unavailable}
}

// outcome converts a failure for the generator. A nil failure is a success.
func (f *failure) outcome() generator.Outcome {
	switch {
	case f == nil:
		return generator.Outcome{Status: "ok"}
	case f.unanswered || f.cause == result.CauseTimeout:
		return generator.Outcome{Failed: true, Cause: f.cause, Err: f.err, Unsent: f.unanswered}
	}
	return generator.Outcome{Status: "failed", Failed: true, Cause: f.cause, Err: f.err}
}

// connectError is the run's error if no user can start.
func (f *failure) connectError() *generator.ConnectError {
	err := errors.New("no user could start: " + result.Sample(f.err))
	if panicked, ok := errors.AsType[*panicError](f.err); ok {
		err = fmt.Errorf("%w\n%s", err, panicked.stack)
	}
	return &generator.ConnectError{Cause: f.cause, Err: err}
}

type panicError struct{ value, stack string }

func (e *panicError) Error() string { return "panic: " + e.value }

// newPanicError is called while panicking. The stack has no arguments, nor the frames of this package.
func newPanicError(value any) *panicError {
	var callers [64]uintptr
	var lines []string
	own := reflect.TypeFor[User]().PkgPath() + "."
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if !strings.HasPrefix(frame.Function, own) && !strings.HasPrefix(frame.Function, "runtime.") {
			lines = append(lines, fmt.Sprintf("%s\n\t%s:%d", frame.Function, frame.File, frame.Line))
		}
	}
	return &panicError{fmt.Sprint(value), strings.Join(lines, "\n")}
}
