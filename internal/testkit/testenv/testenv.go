// Package testenv gives tests what they need from the machine: outside programs, ports, files and certificates.
package testenv

import (
	"net"
	"os"
	"os/exec"
	"testing"
	"time"
)

// Program returns the path of an outside program. Without it the test is skipped, or under CI fails.
func Program(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	return missing(t, name)
}

// File is Program for a file that a package installs.
func File(t testing.TB, path string) string {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		return missing(t, path)
	}
	return path
}

func missing(t testing.TB, name string) string {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is not installed", name)
	}
	t.Skipf("skipped: %s is not installed", name)
	return ""
}

// Listen opens a loopback port that closes with the test.
func Listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// FreeAddress returns a loopback address on which nothing listens. It leaves a connection in TIME_WAIT there, so
// for a minute the system gives the port to no other test, while a server can still ask for it.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener := Listen(t)
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	Must(t, err)
	defer client.Close()
	accepted, err := listener.Accept()
	Must(t, err)
	_ = accepted.Close() // the side that closes first is the one that waits
	return listener.Addr().String()
}

// Eventually waits for a condition, and fails the test if it does not come.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}
