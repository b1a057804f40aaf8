package manual

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/input/layout"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

var (
	fileComment = regexp.MustCompile(`^# (\S+\.ya?ml)\n`)
	variables   = regexp.MustCompile(`\$\{(\w+)\}`)
	errorPages  = regexp.MustCompile(`errors/[\w-]+\.html`)
	roots       = regexp.MustCompile(`\b(?:files|root): (\w[\w/-]*)`)
	pemFiles    = regexp.MustCompile(`[\w-]+\.(pem|key)\b`)
)

// A YAML block is the gateway's file, unless it opens with a comment that names another.
func TestConfigsLoad(t *testing.T) {
	certificate := testenv.NewCertificate(t, "example.com")
	for _, block := range blocks(t, "yaml", "yml") {
		var err error
		switch named := fileComment.FindStringSubmatch(block.text); {
		case named == nil || named[1] == "fullbore.yaml":
			err = loadConfig(t, block, certificate)
		case strings.HasSuffix(named[1], ".layout.yaml"):
			_, err = layout.Parse(named[1], []byte(block.text))
		default:
			err = yaml.Unmarshal([]byte(block.text), new(yaml.Node))
		}
		if err != nil {
			t.Errorf("%s: %v", block.place, err)
		}
	}
}

// loadConfig supplies the variables and certificates that a block names, and the keys that one with only routes leaves out.
func loadConfig(t *testing.T, block excerpt, certificate testenv.Certificate) error {
	for key, value := range map[string]string{"listen:": ":8080", "upstreams:": "{app: {servers: http://app.internal}}"} {
		if !strings.Contains("\n"+block.text, "\n"+key) {
			block.text += key + " " + value + "\n"
		}
	}
	for _, variable := range variables.FindAllStringSubmatch(block.text, -1) {
		t.Setenv(variable[1], strings.Repeat("x", 32))
	}
	dir, files := t.TempDir(), map[string]string{"fullbore.yaml": block.text, "htpasswd": ""}
	for _, name := range pemFiles.FindAllStringSubmatch(block.text, -1) {
		files[name[0]] = testenv.ReadFile(t, map[string]string{"pem": certificate.CertFile, "key": certificate.KeyFile}[name[1]])
	}
	for _, name := range errorPages.FindAllString(block.text, -1) {
		files[name] = "<h1>Sorry</h1>"
	}
	if strings.Contains(block.text, "sites/*.yaml") {
		files["sites/a.yaml"] = "routes: {match: {host: a.example.com}, respond: 204}"
	}
	for name, content := range files {
		testenv.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		testenv.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	for _, root := range roots.FindAllStringSubmatch(block.text, -1) {
		testenv.Must(t, os.MkdirAll(filepath.Join(dir, root[1]), 0o700))
	}
	cfg, err := config.Load(filepath.Join(dir, "fullbore.yaml"))
	if err == nil && cfg.Warnings() != nil {
		t.Errorf("%s: %q", block.place, cfg.Warnings())
	}
	return err
}

func TestJSONIsValid(t *testing.T) {
	for _, block := range blocks(t, "json") {
		for values := json.NewDecoder(strings.NewReader(block.text)); values.More(); {
			if err := values.Decode(new(json.RawMessage)); err != nil {
				t.Errorf("%s: %v", block.place, err)
				break
			}
		}
	}
}
