package manual

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const module = "github.com/fullbore-go/fullbore/"

// compiled imports packages as the go command builds them.
func compiled(t *testing.T, files *token.FileSet, paths ...string) types.Importer {
	listed, err := exec.Command("go", append([]string{"list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...).Output()
	testenv.Must(t, err)
	exports := map[string]string{}
	for line := range strings.Lines(string(listed)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	return importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
}

// A snippet leaves out its imports, its surroundings and the reader's own names. All else must have the right types.
var leftOut = regexp.MustCompile(`^undefined: \w+$|^missing return$|^not enough return values|(declared|imported) and not used`)

func TestGoSnippetsHaveTheRightTypes(t *testing.T) {
	imports := []string{"context", "errors", "fmt", "io", "log", "net/http", "os", "sync", "testing", "time", "google.golang.org/grpc"}
	for _, path := range []string{"gateway/backend", "engine/conn", "engine/wire/message"} { // for architecture.md
		imports = append(imports, module+"internal/"+path)
	}
	listed, err := exec.Command("go", "list", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, module+"...").Output()
	testenv.Must(t, err)
	for path := range strings.FieldsSeq(string(listed)) {
		if !strings.Contains(strings.TrimPrefix(path, module), "/") {
			imports = append(imports, path)
		}
	}
	files, header := token.NewFileSet(), `package snippet; import ("`+strings.Join(imports, `"; "`)+`"); `
	packages := compiled(t, files, imports...)
	for _, block := range blocks(t, "go") {
		file, err := parseSnippet(files, header, block)
		if err != nil {
			t.Error(err)
			continue
		}
		checker := types.Config{Importer: packages, Error: func(err error) {
			if !leftOut.MatchString(err.(types.Error).Msg) { //nolint:errorlint // go/types reports no other kind
				t.Error(err)
			}
		}}
		_, _ = checker.Check("snippet", files, []*ast.File{file}, nil) // it returns the first of those errors
	}
}

// parseSnippet takes a file, declarations or statements.
func parseSnippet(files *token.FileSet, header string, block excerpt) (file *ast.File, err error) {
	text := "\n//line " + block.place + "\n" + block.text
	for _, source := range []string{text, "package snippet" + text, header + text, header + "func _() error {" + text + "}"} {
		file, err = parser.ParseFile(files, "", source, 0)
		if err == nil && (len(file.Imports) > 0) {
			break
		}
	}
	return file, err
}
