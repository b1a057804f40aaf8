package manual

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/spf13/cobra"

	"github.com/fullbore-go/fullbore/internal/cli"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// asFullbore makes the test binary act as the command.
const asFullbore = "MANUAL_TEST_AS_FULLBORE"

func TestMain(m *testing.M) {
	if os.Getenv(asFullbore) != "" {
		os.Exit(cli.Main(os.Args[1:]))
	}
	os.Exit(m.Run())
}

// A stage runs the commands of one script in a copy of testdata, briefly and on free ports.
// A port on which the script starts no server gets an echo.
type stage struct {
	t   *testing.T
	dir string

	mu                sync.Mutex        // the commands of a pipeline come at once
	addresses         map[string]string // by the port in the script
	skipped, standIns int
}

func newStage(t *testing.T) *stage {
	s := &stage{t: t, dir: t.TempDir(), addresses: map[string]string{}}
	testenv.Must(t, os.CopyFS(s.dir, os.DirFS("testdata")))
	return s
}

var (
	loopbackURL = regexp.MustCompile(`^((?:http|h2c|grpc|frame)://)?(?:localhost|127\.0\.0\.1):(\d+)(/.*)?$`)
	dataFile    = regexp.MustCompile(`^-$|^[^:]*\.(csv|json|jsonl|key|log|pem|proto|txt|yaml)$`)
)

// canRun admits only commands that are known to reach nothing but the servers and files of the stage.
func (s *stage) canRun(cmd *cobra.Command, args []string) bool {
	for i, arg := range args {
		content, _ := os.ReadFile(filepath.Join(s.dir, arg)) // a command that was not run leaves its file empty
		if len(content) == 0 && dataFile.MatchString(arg) && args[i-1] != "-o" {
			return false
		}
	}
	flags := cmd.Flags()
	servers, _ := flags.GetStringArray("to")
	switch cmd.Name() {
	case "check", "demo", "report", "version":
		return true
	case "compare", "echo", "load", "serve":
		if flags.Changed("domain") { // it would order from a public CA
			return false
		}
		return !flags.Changed("targets") && !flags.Changed("find-max") && !slices.ContainsFunc(append(servers, flags.Args()...), func(arg string) bool {
			return !loopbackURL.MatchString(arg) && !dataFile.MatchString(arg)
		})
	}
	return false
}

func (s *stage) play(cmd *cobra.Command, args []string, stdout io.Writer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.canRun(cmd, args) {
		s.skipped++
		return
	}
	args = s.adapt(cmd, args)
	if listen := cmd.Flags().Lookup("listen"); listen != nil {
		if !cmd.Flags().Changed("file") {
			args = append(args, "--listen", "127.0.0.1:0")
		}
		port := listen.Value.String()
		s.addresses[port[strings.LastIndex(port, ":")+1:]] = s.start(args...)
		return
	}
	var stderr strings.Builder
	process := s.command(args)
	process.Stdout, process.Stderr = stdout, &stderr
	if err := process.Run(); err != nil {
		s.t.Errorf("%q: %v\n%s", args, err, &stderr)
	}
}

// adapt moves a command to the stage's ports, and takes out what depends on the machine's speed.
func (s *stage) adapt(cmd *cobra.Command, args []string) (adapted []string) {
	for i := 0; i < len(args); i++ {
		url := loopbackURL.FindStringSubmatch(args[i])
		switch {
		case args[i] == "--check" || args[i] == "--listen" || args[i] == "--admin":
			i++
		case url != nil:
			adapted = append(adapted, url[1]+s.address(url[1], url[2])+url[3])
		default:
			adapted = append(adapted, args[i])
		}
	}
	switch {
	case cmd.Flags().Lookup("duration") == nil, slices.ContainsFunc(cmd.Flags().Args(), dataFile.MatchString):
	case cmd.Name() == "demo":
		adapted = append(adapted, "--duration", "500ms")
	default: // a short time may pass without any reply on a busy machine
		adapted = append(adapted, "--requests", "100")
	}
	if cmd.Flags().Changed("rate") {
		adapted = append(adapted, "--rate", "200")
	}
	return adapted
}

func (s *stage) address(scheme, port string) string {
	if s.addresses[port] == "" {
		protocol := "http"
		if scheme == "frame://" {
			protocol = "frame"
		}
		s.addresses[port] = s.start("echo", "--listen", "127.0.0.1:0", "--protocol", protocol)
		s.standIns++
	}
	return s.addresses[port]
}

func (s *stage) command(args []string) *exec.Cmd {
	self, _ := os.Executable() // without it, the command fails to start
	cmd := exec.CommandContext(s.t.Context(), self, args...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), asFullbore+"=1", "GOMAXPROCS=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

var listening = regexp.MustCompile(`listening.* address=(\S+)`)

// start runs a server until the test ends, and returns the address that it logs.
func (s *stage) start(args ...string) string {
	cmd := s.command(args)
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		s.t.Cleanup(func() { _ = cmd.Wait() })
		for lines := bufio.NewScanner(log); lines.Scan(); s.t.Log(lines.Text()) {
			if found := listening.FindStringSubmatch(lines.Text()); found != nil {
				return found[1]
			}
		}
	}
	s.t.Errorf("%q did not start: %v", args, err)
	return ""
}
