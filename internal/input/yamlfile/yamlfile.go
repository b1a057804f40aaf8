// Package yamlfile fills a struct from a YAML file, and remembers the line and column of each value, so
// that later checks can report all problems at once, each with its place.
//
// Struct tags tie a field to the file. `default` is the value that stands for zero. `key` gives the
// field's name in the file, followed by options:
//
//	file     a path, relative to the file's folder
//	output   with file: it is written to, and may also be stdout or stderr
//	folder   with file: it is a folder, which is not among the InputFiles
//	short    the field that a single value fills, in place of the whole mapping
//	switch   for a pointer: true stands for all its defaults, and false for nil
//	auto     a number that may also be the word auto, which is read as [Auto]
//	signed   a number that may be negative
//
// `zero` names a bool field that a written 0 sets, where 0 would otherwise be refused for the default.
//
// A pointer is a feature that is off while it is nil.
//
// A struct may hold a list of its own type. In such an item, any key may be written as false or left empty. The
// []string field with the tag `keys:"off"` then lists it, which tells it from a key that is left out.
package yamlfile

import "reflect"

// MaxSize is the size of the largest file.
const MaxSize = 16 << 20

// A Document is the text of a file, with what is needed to read it.
type Document struct {
	// Name is what problems call the file.
	Name string
	Text []byte
	// Dir is the folder that relative paths start from.
	Dir string
	// LookupEnv gives the value of ${NAME}.
	LookupEnv func(name string) (string, bool)
	// Needs completes the message "the file is empty; it needs ...". Without it, the file may be empty.
	Needs string
}

// Decode fills a struct from the document. The Report holds what could not be read, and takes the
// caller's further checks.
func Decode[T any](doc Document, into *T) *Report {
	r := NewReport(&Source{File: doc.Name, Includes: map[string][]string{}, positions: map[Path]Place{}})
	r.unread = map[Path]bool{}
	root := parse(doc.Text, r, doc.Needs)
	if root == nil {
		r.unread[Root] = r.Failed()
		return r
	}
	d := decoder{report: r, dir: doc.Dir, lookupEnv: doc.LookupEnv}
	d.decode(root, reflect.ValueOf(into).Elem(), Root, Field{Key: "the file"})
	return r
}
