package diagnose

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// foreignName matches a package's path, a dot, and perhaps the start of a function's name.
var foreignName = regexp.MustCompile(`^((?:[a-z.]+\.org/)?[a-z][a-z0-9/]*)\.(\(\*\w+(?:\)\.\w*)?|\w+\.\w*|\w*)$`)

// families are the names that are meant as the start of several functions' names. Any other must be a whole one.
var families = []string{
	"crypto/tls.(*Conn).clientHandshake", "golang.org/x/net/http2.(*Client", "net/http.(*http2Client", "net/http.(*http2client",
	"net/http/internal/http2.(*Client", "net/http/internal/http2.(*client", "runtime.(*trace", "runtime.concatstring", "runtime.gc", "runtime.trace",
}

// onlyIn has the names that one supported release of Go has, and the other not. Those with no release are for services
// that were built with an older one.
var onlyIn = map[string]string{
	"net/http.(*http2Client": "go1.26", "net/http.(*http2client": "go1.26", "net/http.(*http2serverConn).": "go1.26",
	"net/http/internal/http2.(*Client": "go1.27", "net/http/internal/http2.(*client": "go1.27",
	"net/http/internal/http2.(*serverConn).": "go1.27", "net/http/internal/http2.(*Transport).RoundTrip": "go1.27",
	"sync.(*Mutex).lockSlow": "", "sync.(*Mutex).unlockSlow": "",
}

// Every string in the diagnoser that names somebody else's function is looked up in that code's source, as the running
// toolchain and go.mod have it.
func TestEveryNameThatIsMatchedExists(t *testing.T) {
	byPackage := map[string][]string{}
	for _, name := range matchedNames(t) {
		release, special := onlyIn[name]
		if !special || release != "" && strings.HasPrefix(runtime.Version(), release) {
			pkg := foreignName.FindStringSubmatch(name)[1]
			byPackage[pkg] = append(byPackage[pkg], name)
		}
	}
	if len(byPackage) < 20 {
		t.Fatalf("the search found only %v", byPackage)
	}
	args := append([]string{"list", "-e", "-find", "-f", "{{.ImportPath}} {{.Dir}}"}, slices.Sorted(maps.Keys(byPackage))...)
	listing, err := exec.CommandContext(t.Context(), "go", args...).Output()
	testenv.Must(t, err)
	for line := range strings.Lines(string(listing)) {
		pkg, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		if dir == "" {
			t.Errorf("%s has no package %s, which these names are in: %v", runtime.Version(), pkg, byPackage[pkg])
			continue
		}
		declared := functionsIn(t, pkg, dir)
		for _, name := range byPackage[pkg] {
			isPrefix := strings.HasSuffix(name, ".") || strings.HasSuffix(name, "_") || slices.Contains(families, name)
			if !slices.ContainsFunc(declared, func(f string) bool { return f == name || isPrefix && strings.HasPrefix(f, name) }) {
				t.Errorf("%s has no %s", runtime.Version(), name)
			}
		}
	}
}

func matchedNames(t *testing.T) (names []string) {
	notFunctions := regexp.MustCompile(`^main\.|\.(go|json|out|css|html|com|org)$`)
	for _, dir := range []string{".", "callstack", "tracedigest", "evidence", "diagnoseview", "baseline"} {
		for _, file := range parseFolder(t, dir) {
			ast.Inspect(file, func(node ast.Node) bool {
				literal, isLiteral := node.(*ast.BasicLit)
				if isLiteral && literal.Kind == token.STRING {
					text, _ := strconv.Unquote(literal.Value)
					if foreignName.MatchString(text) && !notFunctions.MatchString(text) {
						names = append(names, text)
					}
				}
				_, isImport := node.(*ast.ImportSpec)
				return !isImport
			})
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// parseFolder parses a folder's source for every system. It fails if there is none, so that a move cannot empty the test.
func parseFolder(t *testing.T, dir string) (files []*ast.File) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	testenv.Must(t, err)
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		testenv.Must(t, err)
		files = append(files, file)
	}
	if len(files) == 0 {
		t.Fatalf("there is no Go source in %q", dir)
	}
	return files
}

// functionsIn names a package's functions as a stack does.
func functionsIn(t *testing.T, pkg, dir string) (names []string) {
	for _, file := range parseFolder(t, dir) {
		for _, declaration := range file.Decls {
			if function, is := declaration.(*ast.FuncDecl); is {
				names = append(names, pkg+"."+receiverOf(function)+function.Name.Name)
			}
		}
	}
	return names
}

func receiverOf(function *ast.FuncDecl) string {
	if function.Recv == nil {
		return ""
	}
	switch receiver := function.Recv.List[0].Type.(type) {
	case *ast.Ident:
		return receiver.Name + "."
	case *ast.StarExpr:
		if name, is := receiver.X.(*ast.Ident); is {
			return "(*" + name.Name + ")."
		}
	}
	return "(generic)."
}
