//go:build amd64 || arm64

package overlay

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Supported returns why this system cannot run experiments, or nil.
func Supported() error {
	attr := unix.PerfEventAttr{
		Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_TASK_CLOCK, Sample: uint64(samplePeriod),
		Bits: unix.PerfBitDisabled | unix.PerfBitExcludeKernel | unix.PerfBitExcludeHv,
	}
	attr.Size = uint32(unsafe.Sizeof(attr))
	fd, err := unix.PerfEventOpen(&attr, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if errno, failed := errors.AsType[syscall.Errno](err); failed {
		return samplingError(uint64(errno))
	}
	return unix.Close(fd)
}

// minSamplePeriod returns the shortest sampling period that stays well below the rate at which the kernel drops samples. The
// kernel lowers that rate by itself on a slow machine.
func minSamplePeriod() time.Duration {
	if rate := kernelSetting("perf_event_max_sample_rate"); rate > 0 {
		return 2 * time.Second / time.Duration(rate)
	}
	return 0
}

// kernelSetting reads a sysctl under kernel. It returns 0 if it cannot.
func kernelSetting(name string) int {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	values, err := proc.SysctlInts("kernel." + name)
	if err != nil || len(values) == 0 {
		return 0
	}
	return values[0]
}

func samplingError(number uint64) error {
	errno := syscall.Errno(number)
	switch errno {
	case unix.EMFILE, unix.ENFILE:
		return fmt.Errorf("cannot open a perf event for each of the program's threads: %w; raise the limit with ulimit -n", errno)
	case unix.EACCES, unix.EPERM:
		if level := kernelSetting("perf_event_paranoid"); level > 2 {
			return fmt.Errorf("perf events are denied, since kernel.perf_event_paranoid is %d; "+
				"allow them with: sudo sysctl kernel.perf_event_paranoid=2", level)
		}
		return fmt.Errorf("perf events are denied (%w), as a container or a seccomp filter does; "+
			"run the container with --cap-add PERFMON, or allow perf_event_open in its profile", errno)
	}
	return fmt.Errorf("this system offers no perf events (%w); use a Linux kernel built with CONFIG_PERF_EVENTS, "+
		"outside any sandbox that hides them", errno)
}

func sharedMemory(size int) (*os.File, []byte, error) {
	fd, err := unix.MemfdCreate("fullbore-causal", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, nil, err
	}
	file := os.NewFile(uintptr(fd), "shared memory")
	var memory []byte
	err = file.Truncate(int64(size))
	if err == nil {
		memory, err = unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, memory, nil
}

func unmap(memory []byte) { _ = unix.Munmap(memory) }

// isolate gives a command a process group, and ends it if this process dies.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// detach keeps a command out of reach of the signals that are sent to this process's group.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func killGroup(leader *os.Process) error { return unix.Kill(-leader.Pid, unix.SIGKILL) }

// awaitEnd waits until the process has exited, without reaping it.
func awaitEnd(process *os.Process) {
	var info unix.Siginfo
	for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
		err = unix.Waitid(unix.P_PID, process.Pid, &info, unix.WEXITED|unix.WNOWAIT, nil)
	}
}

// readUsage covers the processors that the program may use. It goes by their idle time, which the kernel
// measures, while it only samples their busy time.
func readUsage(pid int) (u usage) {
	var allowed unix.CPUSet
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return usage{}
	}
	stat, err := proc.Stat()
	if err != nil || unix.SchedGetaffinity(pid, &allowed) != nil {
		return usage{}
	}
	for cpu, times := range stat.CPU {
		if allowed.IsSet(int(cpu)) {
			u.processors++
			u.explained += time.Duration((times.Idle + times.Iowait) * float64(time.Second))
		}
	}
	const scheduledTime = 2 // see clock_getcpuclockid(3)
	for _, clock := range []int32{unix.CLOCK_PROCESS_CPUTIME_ID, int32(^pid<<3 | scheduledTime)} {
		var used unix.Timespec
		if unix.ClockGettime(clock, &used) != nil {
			return usage{}
		}
		u.explained += time.Duration(used.Nano())
	}
	return u
}
