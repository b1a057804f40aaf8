//go:build !linux || !(amd64 || arm64)

package overlay

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"
)

// Supported returns why this system cannot run experiments, or nil.
func Supported() error {
	return fmt.Errorf("causal profiling needs the perf events of Linux on amd64 or arm64, and this is %s/%s; "+
		"run it on such a machine, or in a virtual one", runtime.GOOS, runtime.GOARCH)
}

// Build fails before it needs any of these.

func samplingError(uint64) error                 { return Supported() }
func sharedMemory(int) (*os.File, []byte, error) { return nil, nil, Supported() }
func killGroup(*os.Process) error                { return Supported() }
func minSamplePeriod() time.Duration             { return 0 }
func unmap([]byte)                               {}
func isolate(*exec.Cmd)                          {}
func detach(*exec.Cmd)                           {}
func awaitEnd(*os.Process)                       {}
func readUsage(int) usage                        { return usage{} }
