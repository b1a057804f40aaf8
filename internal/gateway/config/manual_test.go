package config

import (
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const manualPath = "../../../docs/configuration.md"

func examplesIn(t *testing.T, page string) (examples []string) {
	for _, match := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(testenv.ReadFile(t, page), -1) {
		examples = append(examples, match[1])
	}
	return examples
}

func TestManualHasEveryKeyAndDefault(t *testing.T) {
	manual := testenv.ReadFile(t, manualPath)
	var walk func(reflect.Type, string)
	walk = func(typ reflect.Type, prefix string) {
		for _, f := range yamlfile.FieldsOf(typ) {
			inner, key := typ.Field(f.Index).Type, prefix+f.Key
			if inner.Kind() == reflect.Slice || inner.Kind() == reflect.Map || inner.Kind() == reflect.Pointer {
				inner = inner.Elem()
			}
			row := "`" + key + "`"
			if value := typ.Field(f.Index).Tag.Get("default"); value != "" {
				row += " | `" + value + "`"
			}
			switch {
			case f.Nested:
			case key == "listen" || key == "upstreams" || key == "routes": // each has its own table
				walk(inner, "")
			case len(yamlfile.FieldsOf(inner)) > 0:
				walk(inner, key+".")
			case !strings.Contains(manual, row):
				t.Errorf("the manual lacks %s", row)
			}
		}
	}
	walk(reflect.TypeFor[Config](), "")
}
