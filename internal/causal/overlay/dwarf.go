package overlay

import (
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
)

const allocator = "runtime.mallocgc"

// typeArguments stands for those of a generic function, so that all its instances are one target.
const typeArguments = "[...]"

func withoutTypeArguments(name string) string {
	if open, end := strings.IndexByte(name, '['), strings.LastIndexByte(name, ']'); 0 <= open && open < end {
		return name[:open] + typeArguments + name[end+1:]
	}
	return name
}

// sizedAllocator matches the copies of mallocgc, one for each small size, that Go 1.27 calls in its place.
var sizedAllocator = regexp.MustCompile(`^runtime\.mallocgc[A-Za-z]+SC[0-9]+$`)

// targetName is the one name of all the functions that are a single target.
func targetName(symbol string) string {
	if strings.HasPrefix(symbol, allocator) && sizedAllocator.MatchString(symbol) {
		return allocator
	}
	return withoutTypeArguments(symbol)
}

type dwarfReader struct {
	*symbols
	truePath         func(string) string
	data             *dwarf.Data
	entries, origins *dwarf.Reader
	byOrigin         map[dwarf.Offset]*function
	// unitFiles are the files of the compilation unit being read.
	unitFiles []*dwarf.LineFile
}

// readSymbols reads a program. truePath corrects the name of each source file.
func readSymbols(path string, truePath func(string) string) (*symbols, error) {
	program, err := elf.Open(path)
	if err != nil {
		return nil, err
	}
	defer program.Close()
	text := program.Section(".text")
	data, err := program.DWARF()
	if err != nil || text == nil {
		return nil, errors.New("it has no debug information")
	}
	s := &symbols{text: text.Addr, textSize: text.Size, functions: map[string]*function{}, files: map[string]bool{}}
	r := dwarfReader{symbols: s, truePath: truePath, data: data, entries: data.Reader(), origins: data.Reader(), byOrigin: map[dwarf.Offset]*function{}}
	if err := r.readUnits(); err != nil {
		return nil, err
	}
	slices.SortFunc(s.bodies, func(a, b body) int { return cmp.Compare(a.span[0], b.span[0]) })
	// Where one sequence ends and another begins, the end, which has no line, comes first.
	slices.SortStableFunc(s.rows, func(a, b row) int {
		return cmp.Or(cmp.Compare(a.pc, b.pc), cmp.Compare(min(a.line, 1), min(b.line, 1)))
	})
	for name, f := range s.functions {
		if len(f.code) == 0 {
			delete(s.functions, name)
		}
	}
	return s, nil
}

func (r *dwarfReader) readUnits() error {
	for {
		entry, err := r.entries.Next()
		switch {
		case entry == nil:
			return err
		case entry.Tag == dwarf.TagCompileUnit:
			err = r.readLines(entry)
		case entry.Tag == dwarf.TagSubprogram && entry.Val(dwarf.AttrLowpc) != nil:
			var b body
			err = r.readScope(&b, entry, -1)
			if err == nil && len(b.scopes[0].code) > 0 {
				b.span = b.scopes[0].code[0]
				r.bodies = append(r.bodies, b)
			}
		default:
			r.entries.SkipChildren()
		}
		if err != nil {
			return err
		}
	}
}

func (r *dwarfReader) readLines(unit *dwarf.Entry) error {
	r.unitFiles = nil
	lines, err := r.data.LineReader(unit)
	if lines == nil {
		return err
	}
	var line dwarf.LineEntry
	for err = lines.Next(&line); err == nil; err = lines.Next(&line) {
		next := row{pc: line.Address}
		if !line.EndSequence && line.File != nil {
			next.file, next.line = r.truePath(line.File.Name), line.Line
		}
		if last := len(r.rows) - 1; last < 0 || next.line != r.rows[last].line || next.file != r.rows[last].file {
			r.rows = append(r.rows, next)
		}
	}
	r.unitFiles = lines.Files()
	for _, file := range r.unitFiles {
		if file != nil {
			file.Name = r.truePath(file.Name)
			r.files[file.Name] = true
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// readScope adds an entry and those below it to a body.
func (r *dwarfReader) readScope(b *body, entry *dwarf.Entry, parent int) error {
	if parent < 0 || entry.Tag == dwarf.TagInlinedSubroutine {
		code, err := r.data.Ranges(entry)
		if err != nil {
			return err
		}
		s := scope{function: r.functionOf(entry), code: code, parent: parent}
		if line, inlined := entry.Val(dwarf.AttrCallLine).(int64); inlined {
			if file, _ := entry.Val(dwarf.AttrCallFile).(int64); int(file) < len(r.unitFiles) && r.unitFiles[file] != nil {
				s.file, s.line = r.unitFiles[file].Name, int(line)
			}
		}
		// A wrapper between Go and assembly bears the name of what it calls.
		if wrapper, _ := entry.Val(dwarf.AttrTrampoline).(bool); !wrapper {
			s.function.code = append(s.function.code, code...)
		}
		parent = len(b.scopes)
		b.scopes = append(b.scopes, s)
	}
	for entry.Children {
		child, err := r.entries.Next()
		if child == nil || child.Tag == 0 {
			return err
		}
		if err := r.readScope(b, child, parent); err != nil {
			return err
		}
	}
	return nil
}

func (r *dwarfReader) functionOf(entry *dwarf.Entry) *function {
	origin, isCopy := entry.Val(dwarf.AttrAbstractOrigin).(dwarf.Offset)
	if !isCopy {
		return r.declare(entry)
	}
	if r.byOrigin[origin] == nil {
		r.origins.Seek(origin)
		if abstract, _ := r.origins.Next(); abstract != nil {
			entry = abstract
		}
		r.byOrigin[origin] = r.declare(entry)
	}
	return r.byOrigin[origin]
}

func (r *dwarfReader) declare(entry *dwarf.Entry) *function {
	name, _ := entry.Val(dwarf.AttrName).(string)
	name = strings.ReplaceAll(targetName(name), "%2e", ".") // as in gopkg.in/yaml.v3
	if r.functions[name] == nil {
		line, _ := entry.Val(dwarf.AttrDeclLine).(int64)
		r.functions[name] = &function{name: name, line: int(line)}
	}
	return r.functions[name]
}
