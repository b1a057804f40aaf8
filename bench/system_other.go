//go:build !linux

package main

import (
	"errors"
	"os"
	"os/exec"
	"time"
)

var errNotLinux = errors.New("bench runs only on Linux, where it can pin programs to cores")

func claimMachine() (machine, error)                 { return machine{}, errNotLinux }
func tieToParent(*exec.Cmd)                          {}
func suspend(*os.Process)                            {}
func resume(*os.Process)                             {}
func cpuTime(*os.Process) (time.Duration, error)     { return 0, errNotLinux }
func residentBytes(*os.Process) (float64, error)     { return 0, errNotLinux }
func peakResidentBytes(*os.Process) (float64, error) { return 0, errNotLinux }
