package overlay

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/input/suggest"
	"github.com/fullbore-go/fullbore/internal/output/exit"
)

// A Target is a function or one of its lines, with all that it calls, wherever it was inlined.
type Target struct {
	// Function is the full name, such as "net/http.(*conn).serve".
	Function string
	File     string
	// Line is the line itself, or where the function is declared.
	Line   int
	IsLine bool
}

// Resolve finds a function by its name, with or without the folders of its import path, or a line given as
// file.go:12 with as much of the path as makes it unique. A name with no package is first looked for in the one
// that was built. The error for an unknown name suggests a near one.
func (b *Binary) Resolve(name string) (Target, error) {
	if file, number, found := strings.Cut(name, ".go:"); found {
		line, err := strconv.Atoi(number)
		if err != nil {
			return Target{}, exit.BadInputf("%q is not a line; write it as file.go:12", name)
		}
		return b.resolveLine(file+".go", line)
	}
	return b.resolveFunction(name)
}

func (b *Binary) resolveFunction(name string) (Target, error) {
	home, ending := "main.", withoutPunctuation(withoutTypeArguments(name))
	if b.benchmark != "" { // a test binary names even a main package by its path
		home = b.pkg.ImportPath + "."
		if rest, found := strings.CutPrefix(ending, "main."); found && b.pkg.Name == "main" {
			ending = home + rest
		}
	}
	if f := b.symbols.functions[name]; f != nil {
		return b.symbols.target(f), nil
	}
	var matches, known []string
	for _, full := range slices.Sorted(maps.Keys(b.symbols.functions)) {
		whole := "/" + withoutPunctuation(full)
		switch {
		case strings.HasPrefix(full, "type:"): // the compiler's, which bears the name of a type
			continue
		case whole == "/"+home+ending:
			return b.symbols.target(b.symbols.functions[full]), nil
		case strings.HasSuffix(whole, "/"+ending) || strings.HasSuffix(whole, "."+ending):
			matches = append(matches, full)
		}
		known = append(known, full, path.Base(full))
	}
	switch len(matches) {
	case 0:
		return Target{}, exit.BadInputf("the program has no function %q%s", name, cmp.Or(suggest.Hint(name, known),
			"; write it as main.work, http.(*conn).serve or file.go:12 (code that is never called is not in the program)"))
	case 1:
		return b.symbols.target(b.symbols.functions[matches[0]]), nil
	}
	return Target{}, ambiguous(name, matches)
}

// withoutPunctuation removes from a function's name the characters that a shell would need quoted.
func withoutPunctuation(name string) string {
	if !strings.ContainsAny(name, "([") {
		return name
	}
	for _, mark := range []string{"(*", "(", ")", typeArguments} {
		name = strings.ReplaceAll(name, mark, "")
	}
	return name
}

func ambiguous(name string, matches []string) error {
	const maxListed = 5
	list := strings.Join(matches[:min(len(matches), maxListed)], ", ")
	if len(matches) > maxListed {
		list += fmt.Sprintf(" and %d more", len(matches)-maxListed)
	}
	return exit.BadInputf("%q may mean %s; write more of the name", name, list)
}

func (b *Binary) resolveLine(name string, line int) (Target, error) {
	files := b.filesNamed(name)
	switch {
	case len(files) == 0:
		var known []string
		for _, file := range slices.Sorted(maps.Keys(b.symbols.files)) {
			known = append(known, path.Base(file))
		}
		return Target{}, exit.BadInputf("the program has no code from a file %q%s", name, suggest.Hint(path.Base(name), known))
	case len(files) > 1:
		return Target{}, ambiguous(name, files)
	}
	for _, r := range b.symbols.ranges(Target{File: files[0], Line: line, IsLine: true}) {
		for _, f := range b.symbols.frames(r[0]) {
			if f.file == files[0] && f.line == line {
				return f.target(), nil
			}
		}
	}
	return Target{}, exit.BadInputf("%s:%d has no code in the program; name a line with a statement, or a function", files[0], line)
}

// filesNamed prefers the file that the name opens, and then those of the package that was built.
func (b *Binary) filesNamed(name string) (files []string) {
	absolute, _ := filepath.Abs(name)
	for _, exact := range []string{absolute, filepath.Join(b.pkg.Dir, name)} {
		if b.symbols.files[exact] {
			return []string{exact}
		}
	}
	for _, file := range slices.Sorted(maps.Keys(b.symbols.files)) {
		if strings.HasSuffix(file, "/"+path.Clean(name)) {
			files = append(files, file)
		}
	}
	return files
}
