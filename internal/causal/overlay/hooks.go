package overlay

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// addedFiles holds the files that join the standard library, in a folder for each package.
//
//go:embed _std/*/*.go page.go
var addedFiles embed.FS

// addedPrefix starts their names there.
const addedPrefix = "fullbore_"

// A hook is one change to a declaration of the standard library. None adds a line, so line numbers hold.
type hook struct {
	// in names the declaration: a function, a method such as "B.launch", or a struct.
	in string
	// One of the following changes is made. In its code, $0 is the receiver and $1 the first parameter.

	// first becomes the function's first statement.
	first string
	// last becomes the function's last statement, or the struct's last field.
	last string
	// The function's calls of call are redirected to instead.
	call, instead string
}

func hooksOf(pkg string) []hook {
	const syncPoint = "causalSyncPoint()"
	switch pkg {
	case "sync":
		return []hook{
			{in: "Mutex.Lock", first: syncPoint}, {in: "Mutex.Unlock", first: syncPoint},
			{in: "RWMutex.RLock", first: syncPoint}, {in: "RWMutex.RUnlock", first: syncPoint},
			{in: "WaitGroup.Add", first: syncPoint},
		}
	case "syscall":
		const timed = "if r1, r2, errno, made := causalRawCall($1, $2, $3, $4, $5, $6, $7); made { return r1, r2, Errno(errno) }"
		return []hook{{in: "RawSyscall6", first: timed}}
	case "testing":
		return []hook{{in: "B.doBench", call: "launch", instead: "$0.causalLaunch"}}
	}
	return []hook{
		{in: "m", last: "causal causalThread"},
		{in: "sighandler", first: "if causalSignal($1, $2, $3, $4) { return }"},
		{in: "unminit", first: "causalThreadExit()"},
		{in: "reentersyscall", first: "causalEnterCall()"},
		{in: "exitsyscall", first: "causalExitCall()"},
		{in: "mcache.refill", last: "causalRefilled($0.alloc[$1])"},
		{in: "mcache.allocLarge", first: "causalAllocate($1)"},

		{in: "stealWork", first: "causalIdle()"},
		{in: "mPark", call: "notesleep", instead: "causalPark"},
		{in: "notewakeup", call: "futexwakeup", instead: "causalWakeThread"},
		{in: "schedule", first: "causalSchedule()"},
		{in: "execute", first: "causalExecute($1)"},
		{in: "g", last: "causal causalGoroutine"},
		{in: "gdestroy", first: "$1.causal = causalGoroutine{}"},

		{in: "ready", first: syncPoint},
		{in: "newproc", first: syncPoint},
		{in: "chansend", first: "causalSend($1)"},
		{in: "chanrecv", first: syncPoint},
		{in: "closechan", first: syncPoint},
		{in: "selectgo", first: "causalSelect($1, $4)"},
		{in: "semacquire1", first: syncPoint},

		{in: "nanotime", call: "nanotime1", instead: "causalNanotime"},
		{in: "time_runtimeNow", call: "time_now", instead: "causalNow"},
		{in: "timeSleep", first: "$1 = causalSleep($1)"},

		{in: "pollDesc", last: "causal causalSocket"},
		{in: "netpollopen", first: "causalOpen($1, $2)"},
		{in: "poll_runtime_pollReset", first: "causalPrepare($1, $2)"},
		{in: "poll_runtime_pollWait", first: "getg().causal.polled = true"},
		{in: "netpoll", call: "EpollWait", instead: "causalEpollWait"},
	}
}

// An edit replaces the bytes from one offset to another.
type edit struct {
	from, to int
	text     string
}

// A patch is the new content of one package's files, by their paths.
type patch struct {
	files map[string][]byte
	// syscalls is the import path of the runtime's system calls, which varies by release.
	syscalls string
}

// patchPackage returns the files that change or are added, or an error that names the hooks not found.
func patchPackage(pkg listedPackage) (map[string][]byte, error) {
	p, missing := patch{files: map[string][]byte{}}, hooksOf(pkg.ImportPath)
	for _, name := range pkg.GoFiles {
		var err error
		missing, err = p.hookFile(filepath.Join(pkg.Dir, name), missing)
		if err != nil {
			return nil, err
		}
	}
	if len(missing) > 0 {
		var names []string
		for _, h := range missing {
			names = append(names, pkg.ImportPath+"."+h.in)
		}
		return nil, fmt.Errorf("found no place for the hooks in %s", strings.Join(names, ", "))
	}
	return p.files, p.addFiles(pkg)
}

// hookFile applies those hooks that belong in a file, and returns the others.
func (p *patch) hookFile(name string, hooks []hook) ([]hook, error) {
	source, err := os.ReadFile(name)
	if err != nil || !slices.ContainsFunc(hooks, func(h hook) bool { return h.mayBeIn(source) }) {
		return hooks, err
	}
	file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	var edits []edit
	hooks = slices.DeleteFunc(hooks, func(h hook) bool {
		found := h.edits(file)
		edits = append(edits, found...)
		return len(found) > 0
	})
	if len(edits) == 0 {
		return hooks, nil
	}
	for _, imported := range file.Imports {
		if strings.HasPrefix(imported.Path.Value, `"internal/runtime/syscall`) {
			p.syscalls = imported.Path.Value
		}
	}
	slices.SortFunc(edits, func(a, b edit) int { return cmp.Compare(b.from, a.from) })
	for _, e := range edits {
		source = slices.Replace(source, e.from, e.to, []byte(e.text)...)
	}
	p.files[name] = source
	return hooks, nil
}

// mayBeIn is a quick text search for the declaration, which saves parsing most files.
func (h hook) mayBeIn(source []byte) bool {
	name := h.in[strings.IndexByte(h.in, '.')+1:]
	return slices.ContainsFunc([]string{"\nfunc " + name + "(", ") " + name + "(", "\ntype " + name + " struct"},
		func(opening string) bool { return bytes.Contains(source, []byte(opening)) })
}

func (h hook) edits(file *ast.File) (edits []edit) {
	replace := func(from, to token.Pos, text string) {
		edits = append(edits, edit{int(from - file.FileStart), int(to - file.FileStart), text})
	}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.TypeSpec:
			if fields, ok := node.Type.(*ast.StructType); ok && node.Name.Name == h.in {
				replace(fields.Fields.Closing, fields.Fields.Closing, h.last)
			}
		case *ast.FuncDecl:
			if node.Body != nil && declaredName(node) == h.in {
				h.editFunction(node, replace)
			}
			return false
		}
		return true
	})
	return edits
}

func (h hook) editFunction(function *ast.FuncDecl, replace func(from, to token.Pos, text string)) {
	text, body := withParameters(h.first+h.last+h.instead, function), function.Body
	switch {
	case strings.Contains(text, "$"): // the function no longer has that parameter
	case h.first != "":
		replace(body.Lbrace+1, body.Lbrace+1, text+";")
	case h.last != "":
		replace(body.Rbrace, body.Rbrace, text)
	default:
		ast.Inspect(body, func(node ast.Node) bool {
			if call, ok := node.(*ast.CallExpr); ok && strings.HasSuffix("."+types.ExprString(call.Fun), "."+h.call) {
				replace(call.Fun.Pos(), call.Fun.End(), text)
			}
			return true
		})
	}
}

func declaredName(function *ast.FuncDecl) string {
	if function.Recv == nil {
		return function.Name.Name
	}
	return strings.TrimPrefix(types.ExprString(function.Recv.List[0].Type), "*") + "." + function.Name.Name
}

func withParameters(text string, function *ast.FuncDecl) string {
	if function.Recv != nil && len(function.Recv.List[0].Names) > 0 {
		text = strings.ReplaceAll(text, "$0", function.Recv.List[0].Names[0].Name)
	}
	n := 0
	for _, field := range function.Type.Params.List {
		for _, name := range field.Names {
			n++
			text = strings.ReplaceAll(text, "$"+strconv.Itoa(n), name.Name)
		}
	}
	return text
}

// addFiles adds the package's files from _std. A file that uses the name causalsys gets the import for it.
func (p *patch) addFiles(pkg listedPackage) error {
	names, err := fs.Glob(addedFiles, "_std/"+pkg.ImportPath+"/*.go")
	if err != nil {
		return err
	}
	if pkg.ImportPath == "runtime" {
		names = append(names, "page.go")
	}
	for _, name := range names {
		source, err := addedFiles.ReadFile(name)
		if err != nil {
			return err
		}
		clause := "package " + pkg.ImportPath
		source = bytes.Replace(source, []byte("package overlay"), []byte(clause), 1)
		if bytes.Contains(source, []byte("causalsys.")) {
			source = bytes.Replace(source, []byte("\n"+clause), []byte("\n"+clause+"; import causalsys "+p.syscalls), 1)
		}
		p.files[filepath.Join(pkg.Dir, addedPrefix+path.Base(name))] = source
	}
	return nil
}
