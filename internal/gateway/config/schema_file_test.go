package config

import (
	"flag"
	"path/filepath"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

var updateSchema = flag.Bool("update-schema", false, "write docs/fullbore.schema.json again")

func TestSchemaIsUpToDate(t *testing.T) {
	const dir, name = "../../../docs", "fullbore.schema.json"
	fresh := generateSchema(t)
	if *updateSchema {
		testenv.WriteFile(t, dir, name, fresh)
	}
	if testenv.ReadFile(t, filepath.Join(dir, name)) != fresh {
		t.Errorf("docs/%s is out of date; run: go test ./internal/gateway/config -run SchemaIsUpToDate -update-schema", name)
	}
}
