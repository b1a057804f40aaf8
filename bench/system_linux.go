package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// claimMachine picks the two cores, moves this process off the subject's, and lets its children open
// as many files as they may.
func claimMachine() (machine, error) {
	numbers, err := allowedCores()
	if err != nil {
		return machine{}, err
	}
	if len(numbers) < 2 {
		return machine{}, errors.New("bench needs two cores: one for the program under test, and one for the rest")
	}
	m := machine{cores: cores{support: numbers[0], subject: numbers[len(numbers)-1]}}
	model, _ := procValue("/proc/cpuinfo", "model name") // some architectures have none
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	m.description = strings.TrimSpace(fmt.Sprintf("%s (%s), %d cores, Linux %s", model, runtime.GOARCH, len(numbers), kernel))

	pin := exec.Command("taskset", "--all-tasks", "--pid", "--cpu-list", strconv.Itoa(m.cores.support), strconv.Itoa(os.Getpid()))
	if said, err := pin.CombinedOutput(); err != nil {
		return m, fmt.Errorf("taskset: %w %s", err, said)
	}
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return m, err
	}
	files.Cur = files.Max
	return m, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &files)
}

func allowedCores() (numbers []int, err error) {
	var allowed unix.CPUSet
	err = unix.SchedGetaffinity(0, &allowed)
	for core := 0; len(numbers) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			numbers = append(numbers, core)
		}
	}
	return numbers, err
}

func tieToParent(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// A signal fails only for a process that has ended, which its Wait reports.
func suspend(p *os.Process) { _ = p.Signal(syscall.SIGSTOP) }
func resume(p *os.Process)  { _ = p.Signal(syscall.SIGCONT) }

// cpuTime reads the clock of clock_getcpuclockid(3), which counts all threads to the nanosecond.
func cpuTime(p *os.Process) (time.Duration, error) {
	const schedulerClock = 2
	var spent unix.Timespec
	if err := unix.ClockGettime(^int32(p.Pid)<<3|schedulerClock, &spent); err != nil {
		return 0, fmt.Errorf("the server has gone: %w", err)
	}
	return time.Duration(spent.Nano()), nil
}

func residentBytes(p *os.Process) (float64, error) { return statusBytes(p, "VmRSS") }

func peakResidentBytes(p *os.Process) (float64, error) { return statusBytes(p, "VmHWM") }

func statusBytes(p *os.Process, key string) (float64, error) {
	text, err := procValue(fmt.Sprintf("/proc/%d/status", p.Pid), key)
	if err != nil {
		return 0, err
	}
	kibibytes, err := strconv.ParseFloat(strings.TrimSuffix(text, " kB"), 64)
	return kibibytes * 1024, err
}

func procValue(path, key string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, key)
}
