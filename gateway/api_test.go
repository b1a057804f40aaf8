package gateway_test

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/gateway"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A program must be able to name every part of a Config, and must not reach the engine through one.
func TestEveryPartOfAConfigIsPublicAndPlain(t *testing.T) {
	aliases, err := os.ReadFile("config.go")
	testenv.Must(t, err)
	var walk func(reflect.Type)
	walk = func(typ reflect.Type) {
		if kind := typ.Kind(); kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map {
			walk(typ.Elem())
		}
		if !strings.Contains(typ.PkgPath(), "/internal/") {
			return
		}
		if !strings.Contains(string(aliases), "= "+typ.String()+"\n") {
			t.Errorf("%v has no public name", typ)
		}
		for method := range reflect.PointerTo(typ).Methods() {
			if !slices.Contains([]string{"Validate", "Warnings", "UnmarshalText", "Set", "String", "Type"}, method.Name) {
				t.Errorf("%v exposes the method %s", typ, method.Name)
			}
		}
		for i := 0; typ.Kind() == reflect.Struct && i < typ.NumField(); i++ {
			if typ.Field(i).IsExported() {
				walk(typ.Field(i).Type)
			}
		}
	}
	walk(reflect.TypeFor[gateway.Config]())
}
