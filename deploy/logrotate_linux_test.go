package deploy

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// The real logrotate runs the shipped file, with a script that stands in for systemctl.
func TestAccessLogIsRotatedEvenWhileTheConfigIsBad(t *testing.T) {
	t.Parallel()
	logrotate, dir, address := testenv.Program(t, "logrotate"), t.TempDir(), testenv.FreeAddress(t)
	if !strings.Contains(testenv.ReadFile(t, "../.goreleaser.yaml"), "deploy/systemd/fullbore.logrotate, dst: /etc/logrotate.d/") {
		t.Error("the .deb lacks the file")
	}
	shipped := load(t, "systemd/fullbore.yaml").AccessLog.Path
	log := filepath.Join(dir, filepath.Base(shipped))
	file := testenv.WriteFile(t, dir, "fullbore.yaml", fmt.Sprintf("listen: %s\naccess_log: %s\nroutes: {respond: {status: 200}}\n", address, log))
	gateway := fullbore(t, "serve", "-f", file)
	(&stack{t: t}).run("the gateway", gateway)
	logs := func(path string) func() bool {
		return func() bool {
			if reply, err := http.Get("http://" + address + path); err == nil {
				_ = reply.Body.Close()
			}
			text, _ := os.ReadFile(log)
			return strings.Contains(string(text), path)
		}
	}
	testenv.Eventually(t, "a request is logged", logs("/before"))

	me, err := user.Current()
	testenv.Must(t, err)
	group, err := user.LookupGroupId(me.Gid)
	testenv.Must(t, err)
	localize := strings.NewReplacer(filepath.Dir(shipped), dir, "fullbore fullbore", me.Username+" "+group.Name)
	rules := testenv.WriteFile(t, dir, "rules", localize.Replace(testenv.ReadFile(t, "systemd/fullbore.logrotate")))
	script := fmt.Sprintf("#!/bin/sh\n[ \"$*\" != 'kill --kill-who=main --signal=HUP fullbore.service' ] || kill -HUP %d\n", gateway.Process.Pid)
	testenv.Must(t, os.Chmod(testenv.WriteFile(t, dir, "systemctl", script), 0o700))
	testenv.WriteFile(t, dir, "fullbore.yaml", "listen: [")
	rotate := exec.Command(logrotate, "--force", "--state", filepath.Join(dir, "state"), rules)
	rotate.Env = append(os.Environ(), "PATH="+dir+":"+os.Getenv("PATH"))
	succeed(t, rotate)

	testenv.Eventually(t, "the new file is written", logs("/after"))
	if !strings.Contains(testenv.ReadFile(t, log+".1"), "/before") {
		t.Error("the rotated file lacks the first request")
	}
}
