package overlay

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestNothingOutlivesAKilledProfiler(t *testing.T) {
	const peerName = "FULLBORE_TEST_PEER"
	if peer := os.Getenv(peerName); peer != "" { // this is the profiler
		p := start(t, subject(t), "parent", peer)
		testenv.Eventually(t, "the child is started", func() bool { return len(p.read().points) > 0 })
		t.Fatal(syscall.Kill(-os.Getpid(), syscall.SIGKILL))
	}
	needSupport(t)
	listener, temporary := testenv.Listen(t), t.TempDir()
	profiler := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	profiler.Env = append(os.Environ(), peerName+"="+listener.Addr().String(), "TMPDIR="+temporary)
	detach(profiler)
	if said, _ := profiler.CombinedOutput(); profiler.ProcessState.String() != "signal: killed" {
		t.Fatalf("%v: %s", profiler.ProcessState, said)
	}
	lifeline, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer lifeline.Close()
	_ = lifeline.SetDeadline(time.Now().Add(30 * time.Second))
	if _, err := io.ReadAll(lifeline); err != nil {
		t.Errorf("the program's child still holds its connection: %v", err)
	}
	testenv.Eventually(t, "the temporary folder is removed", func() bool {
		left, err := os.ReadDir(temporary)
		return err == nil && len(left) == 0
	})
}
