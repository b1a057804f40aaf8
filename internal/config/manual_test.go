package config

import (
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testenv"
)

const manualPath = "../../docs/configuration.md"

func examplesIn(t *testing.T, page string) (examples []string) {
	for _, match := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(read(t, page), -1) {
		examples = append(examples, match[1])
	}
	return examples
}

func TestManualExamplesLoad(t *testing.T) {
	dir, site := t.TempDir(), testenv.NewCertificate(t, "example.com")
	write(t, dir, "site.pem", read(t, site.CertFile))
	write(t, dir, "site.key", read(t, site.KeyFile))
	write(t, dir, "internal-ca.pem", read(t, site.CertFile))
	t.Setenv("API_HOST", "api.internal")
	examples := append(examplesIn(t, manualPath), examplesIn(t, "../../docs/nginx.md")...)
	if len(examples) == 0 {
		t.Fatal("the manual has no examples")
	}
	for _, example := range examples {
		if c, err := Load(write(t, dir, "f.yaml", example)); err != nil {
			t.Errorf("%s\n%v", example, err)
		} else if warnings := c.Warnings(); warnings != nil {
			t.Errorf("%s\n%q", example, warnings)
		}
	}
}

func TestManualHasEveryKeyAndDefault(t *testing.T) {
	manual := read(t, manualPath)
	var walk func(reflect.Type, string)
	walk = func(typ reflect.Type, prefix string) {
		for _, f := range fieldsOf(typ) {
			inner, key := typ.Field(f.index).Type, prefix+f.key
			if inner.Kind() == reflect.Slice || inner.Kind() == reflect.Map || inner.Kind() == reflect.Pointer {
				inner = inner.Elem()
			}
			row := "`" + key + "`"
			if value := typ.Field(f.index).Tag.Get("default"); value != "" {
				row += " | `" + value + "`"
			}
			switch {
			case key == "listen" || key == "upstreams" || key == "routes": // each has its own table
				walk(inner, "")
			case len(fieldsOf(inner)) > 0:
				walk(inner, key+".")
			case !strings.Contains(manual, row):
				t.Errorf("the manual lacks %s", row)
			}
		}
	}
	walk(reflect.TypeFor[Config](), "")
}
