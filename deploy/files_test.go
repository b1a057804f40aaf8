package deploy

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// accept has the command parse its arguments, which --help does before it prints.
func accept(t *testing.T, args []string) {
	t.Helper()
	if help := succeed(t, fullbore(t, append(args, "--help")...)); !strings.Contains(help, "Usage:\n  fullbore "+args[0]) {
		t.Errorf("%q is not a command", args)
	}
}

func load(t *testing.T, path string) *config.Config {
	t.Helper()
	cfg, err := config.Load(path)
	testenv.Must(t, err)
	if warnings := cfg.Warnings(); warnings != nil {
		t.Errorf("%s: %q", path, warnings)
	}
	return config.WithDefaults(cfg)
}

func outlastsShutdown(t *testing.T, grace time.Duration, cfg *config.Config) {
	t.Helper()
	if need := cfg.Shutdown.Delay + cfg.Shutdown.Timeout; grace <= need {
		t.Errorf("the gateway is killed after %v, and may need %v", grace, need)
	}
}

func find(t *testing.T, pattern, text string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?m)"+pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if found == nil {
		t.Fatalf("nothing matches %s", pattern)
	}
	return found
}

func TestDockerfile(t *testing.T) {
	file := testenv.ReadFile(t, "Dockerfile")
	var args []string
	testenv.Must(t, json.Unmarshal([]byte(find(t, `^CMD (.*)`, file)[0]), &args))
	accept(t, args)
	if image, module := find(t, `golang:(\S+)`, file)[0], find(t, `^go (\d+\.\d+)`, testenv.ReadFile(t, "../go.mod"))[0]; image != module {
		t.Errorf("the image has Go %s, and the module needs %s", image, module)
	}
}

func TestSystemdUnit(t *testing.T) {
	unit := testenv.ReadFile(t, "systemd/fullbore.service")
	for _, line := range find(t, `^Exec\w+=fullbore (.*)`, unit) {
		accept(t, strings.Fields(line))
	}
	grace, err := time.ParseDuration(find(t, `^TimeoutStopSec=(\S+)`, unit)[0])
	testenv.Must(t, err)
	outlastsShutdown(t, grace, load(t, "systemd/fullbore.yaml"))
}

// A crash of any Go program exits with 2, so no status may be exempt, and nothing may end the tries.
func TestSystemdRestartsAfterACrash(t *testing.T) {
	unit := testenv.ReadFile(t, "systemd/fullbore.service")
	if regexp.MustCompile(`(?m)^(RestartPreventExitStatus|SuccessExitStatus)=`).MatchString(unit) {
		t.Error("the unit exempts an exit status")
	}
	if restart, limit := find(t, `^Restart=(.*)`, unit)[0], find(t, `^StartLimitIntervalSec=(.*)`, unit)[0]; restart != "always" || limit != "0" {
		t.Errorf("Restart is %s and StartLimitIntervalSec is %s", restart, limit)
	}
}

func TestImageHasAWritableTmp(t *testing.T) {
	file := testenv.ReadFile(t, "Dockerfile")
	root := find(t, `mkdir -m 1777 (\S+)/tmp`, file)[0]
	if _, image, _ := strings.Cut(file, "FROM scratch"); !strings.Contains(image, "COPY --from=build "+root+"/ /\n") {
		t.Errorf("the image does not take /tmp from %s", root)
	}
}

type workload struct {
	Spec struct {
		Template struct {
			Spec struct {
				Grace      int `yaml:"terminationGracePeriodSeconds"`
				Containers []container
			}
		}
	}
}

type container struct {
	Args  []string
	Env   []struct{ Name, Value string }
	Ports []struct {
		Number int `yaml:"containerPort"`
	}
}

// expandedArgs fills in $(NAME) as the kubelet would for a Job's first pod, and START_TIME as its user would.
func (c container) expandedArgs() []string {
	pairs := []string{"START_TIME", fmt.Sprint(time.Now().Unix() + 60)}
	for _, variable := range c.Env {
		if variable.Value == "" { // it comes from a field of the pod
			variable.Value = "0"
		}
		pairs = append(pairs, "$("+variable.Name+")", variable.Value)
	}
	args := slices.Clone(c.Args)
	for i := range args {
		args[i] = strings.NewReplacer(pairs...).Replace(args[i])
	}
	return args
}

func TestKubernetesCommands(t *testing.T) {
	files, err := filepath.Glob("kubernetes/*.yaml")
	testenv.Must(t, err)
	for _, file := range files {
		containers := decode[workload](t, file).Spec.Template.Spec.Containers
		if containers == nil && strings.Contains(testenv.ReadFile(t, file), "containers:") {
			t.Errorf("%s has containers that this test does not reach", file)
		}
		for _, c := range containers {
			accept(t, c.expandedArgs())
		}
	}
}

func TestDeploymentFitsItsConfig(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fullbore.yaml")
	text := decode[struct{ Data map[string]string }](t, "kubernetes/configmap.yaml").Data["fullbore.yaml"]
	testenv.Must(t, os.WriteFile(path, []byte(text), 0o600))
	cfg, pod := load(t, path), decode[workload](t, "kubernetes/deployment.yaml").Spec.Template.Spec
	outlastsShutdown(t, time.Duration(pod.Grace)*time.Second, cfg)
	var declared []string
	for _, port := range pod.Containers[0].Ports {
		declared = append(declared, fmt.Sprint(":", port.Number))
	}
	if served := []string{cfg.Listen[0].Address, cfg.Admin.Address}; !slices.Equal(declared, served) {
		t.Errorf("the pod declares %q, and the gateway serves %q", declared, served)
	}
}

func TestComposeCommands(t *testing.T) {
	services := composeServices(t)
	for _, s := range services {
		if s.Image == "" {
			accept(t, s.Command)
		}
	}
	outlastsShutdown(t, services["gateway"].Grace, load(t, "compose/gateway/fullbore.yaml"))
}
