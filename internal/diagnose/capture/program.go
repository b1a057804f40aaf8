package capture

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/diagnose/gctrace"
)

// stopTimeout is how long a program has to end once it is asked to.
const stopTimeout = 3 * time.Second

var errExited = errors.New("the program exited")

// A program is a command that runs with gctrace on, and whatever it starts.
type program struct {
	cmd     *exec.Cmd
	godebug string
	log     gctrace.Log
	group   *group
	// exited is closed once the program has ended and the log is whole.
	exited chan struct{}
	// probed has the addresses that were asked for pprof, and have none.
	probed map[string]bool
}

func isGoRun(command []string) bool {
	return filepath.Base(command[0]) == "go" && len(command) > 2 && command[1] == "run" && runtime.GOOS != "windows" &&
		!slices.ContainsFunc(command, func(word string) bool { return strings.HasPrefix(word, "-exec") })
}

func startProgram(command []string, output io.Writer, onExit func()) (*program, error) {
	p := &program{exited: make(chan struct{}), log: gctrace.Log{Other: output}, probed: map[string]bool{}}
	p.godebug = strings.TrimPrefix(os.Getenv("GODEBUG")+",gctrace=1", ",") // the last setting of a name wins
	if isGoRun(command) {                                                  // the go command and the compiler are Go programs too
		p.cmd = exec.Command(command[0], append([]string{"run", "-exec", "env 'GODEBUG=" + p.godebug + "'"}, command[2:]...)...)
	} else {
		p.cmd = exec.Command(command[0], command[1:]...)
		p.cmd.Env = append(os.Environ(), "GODEBUG="+p.godebug)
	}
	// WaitDelay is for a child that outlives the program and keeps its stderr open.
	p.cmd.Stdout = output
	p.cmd.Stderr = &p.log
	p.cmd.WaitDelay = time.Second
	var err error
	p.group, err = startGroup(p.cmd)
	if err != nil {
		return nil, fmt.Errorf("cannot start the program: %w", err)
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState tells
		close(p.exited)
		onExit()
	}()
	return p, nil
}

// stop ends the program and its process group. It reports whether the program had already exited by itself.
func (p *program) stop() (byItself bool) {
	select {
	case <-p.exited:
		byItself = true
	default:
		p.group.terminate()
		select {
		case <-p.exited:
		case <-time.After(stopTimeout):
		}
	}
	p.group.kill()
	<-p.exited
	return byItself
}

func (s *session) stopProgram() {
	p := s.program
	if p == nil {
		return
	}
	if s.evidence.Partial { // the run may have ended because the program is ending
		select {
		case <-p.exited:
		case <-time.After(200 * time.Millisecond):
		}
	}
	if p.stop() {
		s.evidence.Note("program", "it ended before the run did, with "+p.cmd.ProcessState.String(), "")
		if !p.cmd.ProcessState.Success() {
			s.failure = errors.Join(fmt.Errorf("%s ended with %s", s.evidence.Target, p.cmd.ProcessState), s.failure)
		}
	}
	if file := p.log.EndFile(); file.Damaged > 0 {
		s.evidence.NoteLoss("gctrace", fmt.Sprintf("lines that the program's own output garbled were left out: %d", file.Damaged), "")
	}
	s.evidence.SetGC(p.log.Summary())
}
