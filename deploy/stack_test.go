package deploy

import (
	"bytes"
	"cmp"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

type service struct {
	Image            string // empty for fullbore's own
	Command, Volumes []string
	Network          string        `yaml:"network_mode"`
	Grace            time.Duration `yaml:"stop_grace_period"`
}

func composeServices(t *testing.T) map[string]service {
	return decode[struct{ Services map[string]service }](t, "compose/compose.yaml").Services
}

// programs are Debian's names for what the images run. Grafana has none.
var programs = map[string]string{"prom/prometheus": "prometheus", "prom/node-exporter": "prometheus-node-exporter"}

// hostPort matches a service's name and port, or a bare port to listen on.
var hostPort = regexp.MustCompile(`([a-z][a-z-]*)?:\d{4}\b`)

// A stack runs the services of the Compose file as processes, with their own commands and files.
// Only addresses, mounted paths and times are changed.
type stack struct {
	t         *testing.T
	services  map[string]service
	addresses map[string]string // from name:port to a port on loopback
}

func startStack(t *testing.T) *stack {
	s := &stack{t: t, services: composeServices(t), addresses: map[string]string{}}
	// Prometheus takes seconds to begin scraping, so it does not wait for its targets.
	for _, stage := range []string{"prometheus", "echo", "gateway", "node-exporter", "load"} {
		for name := range s.services {
			if strings.HasPrefix(name, stage) {
				s.start(name)
			}
		}
	}
	return s
}

// address is the stand-in for name:port.
func (s *stack) address(namePort string) string {
	name, _, _ := strings.Cut(namePort, ":")
	if _, known := s.services[name]; !known {
		s.t.Fatalf("%s names no service", namePort)
	}
	for s.addresses[namePort] == "" {
		if free := testenv.FreeAddress(s.t); !slices.Contains(slices.Collect(maps.Values(s.addresses)), free) {
			s.addresses[namePort] = free
		}
	}
	return s.addresses[namePort]
}

func (s *stack) start(name string) {
	service := s.services[name]
	host := cmp.Or(strings.TrimPrefix(service.Network, "service:"), name)
	var ports []string
	localize := func(text string) string {
		text = strings.NewReplacer("_interval: 5s", "_interval: 500ms", "1h", "2m").Replace(text)
		return hostPort.ReplaceAllStringFunc(text, func(address string) string {
			if address[0] != ':' {
				return s.address(address)
			}
			ports = append(ports, s.address(host+address))
			return ports[len(ports)-1]
		})
	}
	mounts := s.mount(service.Volumes, localize)
	var args []string
	for _, arg := range service.Command {
		args = append(args, strings.TrimPrefix(mounts.Replace("="+localize(arg)), "="))
	}
	cmd := fullbore(s.t, args...)
	if image, _, _ := strings.Cut(service.Image, ":"); image != "" {
		cmd = exec.CommandContext(s.t.Context(), testenv.Program(s.t, programs[image]), args...)
	}
	s.run(name, cmd)
	for _, port := range ports {
		testenv.Eventually(s.t, name+" listens", func() bool { return s.send(port, "") })
	}
}

// mount makes a folder for each volume, and returns what turns a container's path after "=" into it.
func (s *stack) mount(volumes []string, localize func(string) string) *strings.Replacer {
	var pairs []string
	for _, volume := range volumes {
		parts, folder := strings.Split(volume, ":"), s.t.TempDir()
		if source := parts[0]; source == "/" {
			folder = source
		} else if strings.HasPrefix(source, "./") {
			files, err := filepath.Glob(filepath.Join("compose", source, "*"))
			testenv.Must(s.t, err)
			for _, file := range files {
				testenv.Must(s.t, os.WriteFile(filepath.Join(folder, filepath.Base(file)), []byte(localize(testenv.ReadFile(s.t, file))), 0o600))
			}
		}
		pairs = append(pairs, "="+parts[1], "="+folder)
	}
	return strings.NewReplacer(pairs...)
}

func (s *stack) run(name string, cmd *exec.Cmd) {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	testenv.Must(s.t, cmd.Start())
	s.t.Cleanup(func() {
		_ = cmd.Wait() // the test's context has killed it
		if s.t.Failed() {
			s.t.Logf("%s said last:\n%s", name, output.Bytes()[max(output.Len()-600, 0):])
		}
	})
}

// send writes a text on a connection of its own, and reports whether it could.
func (s *stack) send(address, text string) bool {
	c, err := net.Dial("tcp", address)
	if err != nil {
		return false
	}
	defer c.Close()
	_, err = c.Write([]byte(text))
	return err == nil
}
