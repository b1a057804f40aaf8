package upgrade

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"time"

	"github.com/fullbore-go/fullbore/gateway"
)

const (
	// startTimeout is how long a new process may take to serve. Its start waits up to 8 s for names, and 2 s
	// for stored certificates.
	startTimeout = 15 * time.Second
	// abortGrace is how long a process that is no longer wanted may take to come up, and so to end in order.
	abortGrace = time.Second
)

// A Successor is a new process. Each gets either TakeOver and Release, or Abort.
type Successor struct {
	// Started is closed once the process serves, or has failed to.
	Started chan struct{}

	cmd    *exec.Cmd
	binary os.FileInfo
	pair   *net.UnixConn
	pid    int // of the process that serves, which a script in the binary's place may have started
	err    error
}

// Start runs a binary with this process's arguments, environment and working folder. It closes the sockets.
func Start(path string, sockets []gateway.Socket) (*Successor, error) {
	s, err := spawn(path, sockets)
	if err != nil {
		closeAll(sockets)
		return nil, err
	}
	_ = s.pair.SetDeadline(time.Now().Add(startTimeout))
	go func() {
		defer close(s.Started)
		err := s.converse(sockets)
		closeAll(sockets)
		if err != nil {
			s.err = s.end(err)
		}
	}()
	return s, nil
}

func spawn(path string, sockets []gateway.Socket) (*Successor, error) {
	if os.Getpid() == 1 {
		return nil, errors.New("this is process 1, and its exit would end the container; replace the container instead")
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	m := manifest{Binary: path}
	for _, s := range sockets {
		m.Sockets = append(m.Sockets, label{s.Name, s.Address})
	}
	text, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	pair, err := openPair(ours)
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{
		Path: path, Args: os.Args, Env: append(os.Environ(), manifestVariable+"="+string(text)),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, ExtraFiles: []*os.File{theirs},
	}
	if err := cmd.Start(); err != nil {
		_ = pair.Close()
		return nil, err
	}
	return &Successor{Started: make(chan struct{}), cmd: cmd, binary: info, pair: pair}, nil
}

func closeAll(sockets []gateway.Socket) {
	for _, s := range sockets {
		_ = s.Listener.Close()
	}
}

func (s *Successor) converse(sockets []gateway.Socket) error {
	var hello [1]byte
	if _, err := io.ReadFull(s.pair, hello[:]); err != nil {
		return err
	}
	if hello[0] != helloByte {
		return errors.New("it is not fullbore")
	}
	for _, socket := range sockets {
		if err := sendListener(s.pair, socket.Listener); err != nil {
			return err
		}
	}
	var pid [4]byte
	if _, err := io.ReadFull(s.pair, pid[:]); err != nil {
		return err
	}
	s.pid = int(binary.BigEndian.Uint32(pid[:]))
	return s.pair.SetDeadline(time.Time{})
}

// end makes sure that a process that failed is gone, and says what became of it.
func (s *Successor) end(cause error) error {
	_ = s.pair.Close()
	if errors.Is(cause, os.ErrDeadlineExceeded) {
		_ = s.cmd.Process.Kill()
		s.Reap()
		return fmt.Errorf("%s did not serve within %v, and was killed", s.cmd.Path, startTimeout)
	}
	kill := time.AfterFunc(abortGrace, func() { _ = s.cmd.Process.Kill() })
	_ = s.cmd.Wait()
	if !kill.Stop() {
		return fmt.Errorf("%s did not take the ports, and was killed: %w", s.cmd.Path, cause)
	}
	return fmt.Errorf("%s ended before it served: %v", s.cmd.Path, s.cmd.ProcessState)
}

// Outdated reports whether the binary on disk has changed since the process was started.
func (s *Successor) Outdated() bool {
	now, err := os.Stat(s.cmd.Path)
	return err == nil && (!os.SameFile(now, s.binary) || !now.ModTime().Equal(s.binary.ModTime()))
}

// TakeOver makes the upgrade final, and returns the id of the new process. It is for after Started.
func (s *Successor) TakeOver() (pid int, err error) {
	if s.err != nil {
		return 0, s.err
	}
	if _, err := s.pair.Write([]byte{takeOverByte}); err != nil {
		return 0, s.end(err)
	}
	return s.pid, nil
}

// Release lets the new process act on signals, and on the pid file.
func (s *Successor) Release() { _ = s.pair.Close() }

// Reap collects the process whenever it ends, so that it leaves no zombie while this one drains.
func (s *Successor) Reap() {
	go func() { _ = s.cmd.Wait() }()
}

// Abort calls the upgrade off. A process that already serves finishes the requests that it has taken.
func (s *Successor) Abort() {
	_ = s.pair.CloseWrite()
	select {
	case <-s.Started:
	case <-time.After(abortGrace):
		_ = s.pair.SetDeadline(time.Now())
		<-s.Started
	}
	if s.err == nil {
		s.Release()
		s.Reap()
	}
}
