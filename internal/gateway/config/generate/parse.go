package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Two types of other internal packages get special treatment.
const (
	sizeType   = "units.Size"       // has a public twin that is written by hand
	sourceType = "*yamlfile.Source" // stays in the public Config, unexported
)

// A configPackage holds the declarations of package config.
type configPackage struct {
	positions *token.FileSet
	texts     map[string]string // by file name
	types     map[string]*ast.GenDecl
	constants map[string]*ast.GenDecl // by the name of their type
}

func parsePackage(dir string) (*configPackage, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		return nil, err
	}
	p := &configPackage{
		positions: token.NewFileSet(),
		texts:     map[string]string{},
		types:     map[string]*ast.GenDecl{},
		constants: map[string]*ast.GenDecl{},
	}
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		file, err := parser.ParseFile(p.positions, path, text, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		p.texts[path] = string(text)
		p.addDeclarations(file)
	}
	return p, nil
}

func (p *configPackage) addDeclarations(file *ast.File) {
	for _, declaration := range file.Decls {
		group, ok := declaration.(*ast.GenDecl)
		if !ok || len(group.Specs) == 0 {
			continue
		}
		switch spec := group.Specs[0].(type) {
		case *ast.TypeSpec:
			p.types[spec.Name.Name] = group
		case *ast.ValueSpec:
			if group.Tok == token.CONST && spec.Type != nil {
				p.constants[types.ExprString(spec.Type)] = group
			}
		}
	}
}

// A field is one field of a struct. Each must be declared on a line of its own.
type field struct {
	*ast.Field
	name string
}

// fields lists the fields of a type, and reports whether it is one of the package's structs.
func (p *configPackage) fields(name string) (fields []field, isStruct bool) {
	if p.types[name] == nil {
		return nil, false
	}
	spec, _ := p.types[name].Specs[0].(*ast.TypeSpec)
	body, isStruct := spec.Type.(*ast.StructType)
	if !isStruct {
		return nil, false
	}
	for _, f := range body.Fields.List {
		for _, name := range f.Names {
			fields = append(fields, field{f, name.Name})
		}
	}
	return fields, true
}

func (p *configPackage) isStruct(name string) bool {
	_, isStruct := p.fields(name)
	return isStruct
}

// reachable appends a type's name and those of all the package's types below it, each once.
// Unexported types hold what is derived, and are left out.
func (p *configPackage) reachable(names []string, name string) []string {
	if p.types[name] == nil || !ast.IsExported(name) || slices.Contains(names, name) {
		return names
	}
	names = append(names, name)
	fields, _ := p.fields(name)
	for _, f := range fields {
		_, item := unwrap(f.Type)
		names = p.reachable(names, item)
	}
	return names
}

// unwrap gives the container, which is "Pointer", "Slice", "Map" or none, and the type of what it holds.
func unwrap(t ast.Expr) (container, item string) {
	switch t := t.(type) {
	case *ast.StarExpr:
		return "Pointer", types.ExprString(t.X)
	case *ast.ArrayType:
		return "Slice", types.ExprString(t.Elt)
	case *ast.MapType:
		return "Map", types.ExprString(t.Value)
	}
	return "", types.ExprString(t)
}

// text is the source of a node, with its comment.
func (p *configPackage) text(comment *ast.CommentGroup, node ast.Node) string {
	start := p.positions.Position(node.Pos())
	if comment != nil {
		start = p.positions.Position(comment.Pos())
	}
	return p.texts[start.Filename][start.Offset:p.positions.Position(node.End()).Offset]
}
