package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"time"
)

// cores keeps the program under test apart from whatever drives or answers it.
type cores struct{ subject, support int }

type machine struct {
	cores       cores
	description string
}

// A rig owns the files and processes of one scenario.
type rig struct {
	settings
	ctx      context.Context // whose end kills every process
	cores    cores
	scenario scenario
	book     *notebook

	dir     string
	servers []*server
}

func (r *rig) run(parent string) (err error) {
	r.dir, err = os.MkdirTemp(parent, r.scenario.name)
	if err != nil {
		return err
	}
	defer func() {
		for _, s := range r.servers {
			s.stop()
		}
	}()
	return r.scenario.run(r)
}

// write makes a new file whose name ends as given, and returns its path.
func (r *rig) write(suffix string, content []byte) (string, error) {
	f, err := os.CreateTemp(r.dir, "*-"+suffix)
	if err != nil {
		return "", err
	}
	defer f.Close()
	_, err = f.Write(content)
	return f.Name(), err
}

// role is the command that runs this program as one of roles.
func (r *rig) role(name string, args ...string) []string {
	return append([]string{fmt.Sprintf("/proc/%d/exe", os.Getpid()), name}, args...)
}

var debianPackages = map[string]string{"nginx": "nginx", "haproxy": "haproxy", "varnishd": "varnish", "wrk": "wrk", "h2load": "nghttp2-client"}

// findProgram also looks where Debian keeps servers, which is not on an ordinary user's PATH.
func findProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		path, err = exec.LookPath(filepath.Join("/usr/sbin", name))
	}
	switch {
	case err == nil:
		return path, nil
	case debianPackages[name] != "":
		return "", fmt.Errorf("%s is not installed; Debian's package is %s", name, debianPackages[name])
	}
	return "", fmt.Errorf("%s is not installed", name)
}

var assignment = regexp.MustCompile(`^[A-Z_]+=`)

// command prepares a program that is pinned to a core from its first instruction. As in a shell,
// leading words of the form NAME=value go to its environment.
func (r *rig) command(core int, args []string) (*exec.Cmd, error) {
	environment := os.Environ()
	for assignment.MatchString(args[0]) {
		environment, args = append(environment, args[0]), args[1:]
	}
	path, err := findProgram(args[0])
	if err != nil {
		return nil, err
	}
	r.book.noteProgram(path)
	cmd := exec.CommandContext(r.ctx, "taskset", append([]string{"-c", strconv.Itoa(core), path}, args[1:]...)...)
	cmd.Dir, cmd.Env = r.dir, environment
	tieToParent(cmd)
	return cmd, nil
}

// A server is a program that runs until its scenario ends.
type server struct {
	address string
	admin   string // of a fullbore
	process *os.Process
	exited  chan struct{}
}

// serve starts a server, and waits until its address takes connections.
func (r *rig) serve(core int, address string, args ...string) (*server, error) {
	cmd, err := r.command(core, args)
	if err != nil {
		return nil, err
	}
	log, err := os.CreateTemp(r.dir, "*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &server{address: address, process: cmd.Process, exited: make(chan struct{})}
	r.servers = append(r.servers, s)
	go func() {
		_ = cmd.Wait() // it ends by being killed, or else its clients fail
		close(s.exited)
	}()
	if !s.awaitPort() {
		said, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("%s did not start:\n%s", filepath.Base(cmd.Args[3]), said)
	}
	return s, nil
}

func (s *server) awaitPort() bool {
	for timeout := time.After(20 * time.Second); ; {
		if c, err := net.Dial("tcp", s.address); err == nil {
			return c.Close() == nil
		}
		select {
		case <-s.exited:
			return false
		case <-timeout:
			return false
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (s *server) stop() {
	_ = s.process.Kill()
	<-s.exited
}

func freeAddress() (string, error) {
	free, err := freeAddresses(1)
	if err != nil {
		return "", err
	}
	return free[0], nil
}

// freeAddresses returns distinct loopback addresses on which nothing listens.
func freeAddresses(n int) (addresses []string, err error) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}
