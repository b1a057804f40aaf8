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

// added holds the files that join the standard library, in a folder for each package.
//
//go:embed _std/*/*.go page.go
var added embed.FS

// addedPrefix starts their names there.
const addedPrefix = "fullbore_"

// A hook is one change to a declaration of the standard library. None adds a line, so line numbers hold.
type hook struct {
	// in is a function, a method such as "B.launch", or a struct.
	in string
	// Either first becomes a function's first statement, or last its last statement or a struct's last field, or
	// the function's calls of call go to instead. $0 is the receiver, and $1 the first parameter.
	first, last   string
	call, instead string
}

func hooksOf(pkg string) []hook {
	const meet = "causalMeet()"
	switch pkg {
	case "sync":
		return []hook{
			{in: "Mutex.Lock", first: meet}, {in: "Mutex.Unlock", first: meet},
			{in: "RWMutex.RLock", first: meet}, {in: "RWMutex.RUnlock", first: meet},
			{in: "WaitGroup.Add", first: meet},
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

		{in: "ready", first: meet},
		{in: "newproc", first: meet},
		{in: "chansend", first: "causalSend($1)"},
		{in: "chanrecv", first: meet},
		{in: "closechan", first: meet},
		{in: "selectgo", first: "causalSelect($1, $4)"},
		{in: "semacquire1", first: meet},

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
func patchPackage(pkg listed) (map[string][]byte, error) {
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

// mayBeIn saves parsing most files.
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

// addFiles gives a file that uses the name causalsys the import for it.
func (p *patch) addFiles(pkg listed) error {
	names, err := fs.Glob(added, "_std/"+pkg.ImportPath+"/*.go")
	if err != nil {
		return err
	}
	if pkg.ImportPath == "runtime" {
		names = append(names, "page.go")
	}
	for _, name := range names {
		source, err := added.ReadFile(name)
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
