// Package deploy holds only tests, which keep the files beside them true.
package deploy

import (
	"os"
	"os/exec"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/fullbore-go/fullbore/internal/cli"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// asFullbore makes the test binary act as the command.
const asFullbore = "DEPLOY_TEST_AS_FULLBORE"

func TestMain(m *testing.M) {
	if os.Getenv(asFullbore) != "" {
		os.Exit(cli.Main(os.Args[1:]))
	}
	os.Exit(m.Run())
}

// fullbore is a command that ends with the test.
func fullbore(t *testing.T, args ...string) *exec.Cmd {
	self, err := os.Executable()
	testenv.Must(t, err)
	cmd := exec.CommandContext(t.Context(), self, args...)
	cmd.Env = append(os.Environ(), asFullbore+"=1", "GOMAXPROCS=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Errorf("%q: %v\n%s", cmd.Args, err, output)
	}
	return string(output)
}

// decode reads the first document of a YAML or JSON file.
func decode[T any](t *testing.T, path string) (value T) {
	t.Helper()
	file, err := os.Open(path)
	testenv.Must(t, err)
	defer file.Close()
	if err := yaml.NewDecoder(file).Decode(&value); err != nil {
		t.Fatalf("%s: %v", path, err)
	}
	return value
}
