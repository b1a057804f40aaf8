package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// The shipped script runs against a real gateway, with scripts that stand in for systemctl and getent.
func TestPackageUpgradeReplacesTheRunningGateway(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	shipped := find(t, `--pid-file (\S+)`, testenv.ReadFile(t, "systemd/fullbore.service"))[0]
	pidFile := filepath.Join(dir, "pid")
	gateway := fullbore(t, "serve", "--listen", "127.0.0.1:0", "--files", dir, "--pid-file", pidFile)
	gateway.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	testenv.Must(t, gateway.Start())
	defer func() { _ = syscall.Kill(-gateway.Process.Pid, syscall.SIGKILL) }()
	testenv.Eventually(t, "the gateway serves", func() bool {
		_, err := os.Stat(pidFile)
		return err == nil
	})

	postinst := func(pidFileOfUnit string) string {
		standIns := fmt.Sprintf("getent() { :; }\nsystemctl() { if [ $1 = show ]; then cat %s; else echo \"$*\"; fi; }\n", pidFile)
		localize := strings.NewReplacer(shipped, pidFileOfUnit, "/run/systemd/system", dir)
		return succeed(t, exec.Command("sh", "-c", standIns+localize.Replace(testenv.ReadFile(t, "debian/postinst")), "postinst", "configure", "1.0.0"))
	}
	if said := postinst(filepath.Join(dir, "none")); said != "daemon-reload\ntry-restart fullbore.service\n" {
		t.Errorf("for a gateway that cannot hand over, it says %q", said)
	}
	if said := postinst(pidFile); said != "daemon-reload\n" {
		t.Errorf("it says %q", said)
	}
	if testenv.ReadFile(t, pidFile) == fmt.Sprintln(gateway.Process.Pid) {
		t.Fatal("the old process still serves")
	}
	testenv.Must(t, gateway.Wait())
}

func TestSocketUnitMatchesTheSampleConfig(t *testing.T) {
	port := find(t, `^ListenStream=(.*)`, testenv.ReadFile(t, "systemd/fullbore.socket"))[0]
	if address := load(t, "systemd/fullbore.yaml").Listen[0].Address; address != ":"+port {
		t.Errorf("the socket has port %s, and the listener %s", port, address)
	}
}
