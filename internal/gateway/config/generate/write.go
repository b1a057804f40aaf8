package main

import (
	"fmt"
	"go/ast"
	"go/types"
	"strings"
)

const internal = "github.com/fullbore-go/fullbore/internal/"

// publicTypes declares Config and all its parts, with their comments and constants.
func (p *configPackage) publicTypes() string {
	var out strings.Builder
	for _, name := range p.reachable(nil, "Config") {
		out.WriteString(p.publicType(name) + "\n\n")
		if constants := p.constants[name]; constants != nil {
			out.WriteString(p.text(constants.Doc, constants) + "\n\n")
		}
	}
	const imports = `import (
		"crypto/tls"
		"net/http"
		"net/netip"
		"time"

		"` + internal + `input/yamlfile"
	)`
	return "package gateway\n\n" + imports + "\n\n" + out.String()
}

func (p *configPackage) publicType(name string) string {
	declaration := p.types[name]
	text := p.text(declaration.Doc, declaration)
	fields, _ := p.fields(name)
	for _, f := range fields {
		switch {
		case types.ExprString(f.Type) == sourceType:
			text = strings.Replace(text, p.text(f.Doc, f.Field), "source "+sourceType, 1)
		case !ast.IsExported(f.name):
			text = strings.Replace(text, p.text(f.Doc, f.Field), "", 1)
		}
	}
	return strings.ReplaceAll(text, sizeType, "Size")
}

// A direction is one of the two ways to convert.
type direction struct {
	// prefix starts the names of the functions.
	prefix string
	// from and to qualify the names of types.
	from, to             string
	size                 string
	fromSource, toSource string
}

var directions = []direction{
	{prefix: "toInternal", to: "config.", size: sizeType, fromSource: "source", toSource: "Source"},
	{prefix: "toPublic", from: "config.", size: "Size", fromSource: "Source", toSource: "source"},
}

// conversions has a function for each struct and direction.
func (p *configPackage) conversions() string {
	var out strings.Builder
	fmt.Fprintf(&out, "package gateway\n\nimport (\n%q\n%q\n)\n", internal+"gateway/config", internal+"input/units")
	for _, d := range directions {
		for _, name := range p.reachable(nil, "Config") {
			fields, isStruct := p.fields(name)
			if !isStruct {
				continue
			}
			fmt.Fprintf(&out, "\nfunc %s%s(in *%s%[2]s, out *%[4]s%[2]s) {\n", d.prefix, name, d.from, d.to)
			for _, f := range fields {
				if ast.IsExported(f.name) {
					out.WriteString(p.convertField(f, d) + "\n")
				}
			}
			out.WriteString("}\n")
		}
	}
	return out.String()
}

func (p *configPackage) convertField(f field, d direction) string {
	container, item := unwrap(f.Type)
	switch {
	case types.ExprString(f.Type) == sourceType:
		return fmt.Sprintf("out.%s = in.%s", d.toSource, d.fromSource)
	case item == sizeType:
		return fmt.Sprintf("out.%s = %s(in.%[1]s)", f.name, d.size)
	case p.types[item] == nil:
		return fmt.Sprintf("out.%s = in.%[1]s", f.name)
	case p.isStruct(item) && container == "":
		return fmt.Sprintf("%s%s(&in.%s, &out.%[3]s)", d.prefix, item, f.name)
	case p.isStruct(item):
		return fmt.Sprintf("out.%s = convert%s(in.%[1]s, %[3]s%[4]s)", f.name, container, d.prefix, item)
	case container == "":
		return fmt.Sprintf("out.%s = %s%s(in.%[1]s)", f.name, d.to, item)
	}
	return fmt.Sprintf("out.%s = convert%s(in.%[1]s, convertString[%[3]s%[4]s, %[5]s%[4]s])", f.name, container, d.from, item, d.to)
}

// comparisons has a function for Route, for Upstream, and for each struct below them.
func (p *configPackage) comparisons() string {
	var out strings.Builder
	out.WriteString("package config\n\nimport (\n\"maps\"\n\"slices\"\n)\n")
	for _, name := range p.reachable(p.reachable(nil, "Route"), "Upstream") {
		fields, isStruct := p.fields(name)
		if !isStruct {
			continue
		}
		var terms []string
		for _, f := range fields {
			terms = append(terms, p.compareField(f))
		}
		fmt.Fprintf(&out, "\nfunc same%s(a, b *%[1]s) bool {\nreturn %s\n}\n", name, strings.Join(terms, " &&\n"))
	}
	return out.String()
}

func (p *configPackage) compareField(f field) string {
	container, item := unwrap(f.Type)
	switch {
	case item == "http.Handler": // comparing two of them may panic
		return fmt.Sprintf("a.%s == nil && b.%[1]s == nil", f.name)
	case p.isStruct(item) && container == "":
		return fmt.Sprintf("same%s(&a.%s, &b.%[2]s)", item, f.name)
	case p.isStruct(item):
		return fmt.Sprintf("same%s(a.%s, b.%[2]s, same%s)", container, f.name, item)
	case container == "Slice":
		return fmt.Sprintf("slices.Equal(a.%s, b.%[1]s)", f.name)
	case container == "Map":
		return fmt.Sprintf("maps.Equal(a.%s, b.%[1]s)", f.name)
	}
	return fmt.Sprintf("a.%s == b.%[1]s", f.name)
}

// fillers has a function for each struct. It gives each zero field its default, and replaces each pointer, list
// and map with a copy before it writes there.
func (p *configPackage) fillers() string {
	var out strings.Builder
	fmt.Fprintf(&out, "package config\n\nimport (\n\"cmp\"\n\"maps\"\n\"slices\"\n\n%q\n)\n", internal+"input/yamlfile")
	for _, name := range p.reachable(nil, "Config") {
		body := p.fillStatements(name)
		if strings.Contains(body, "default"+name+".") {
			fmt.Fprintf(&out, "\nvar default%s = yamlfile.Defaults[%[1]s]()\n", name)
		}
		if body != "" {
			fmt.Fprintf(&out, "\nfunc fill%s(v *%[1]s) {\n%s}\n", name, body)
		}
	}
	return out.String()
}

// fillStatements is empty for a type with nothing to fill or copy.
func (p *configPackage) fillStatements(name string) string {
	var out strings.Builder
	fields, _ := p.fields(name)
	for _, f := range fields {
		container, item := unwrap(f.Type)
		if !ast.IsExported(f.name) {
			continue
		}
		fillsItem := item == name || p.fillStatements(item) != ""
		switch {
		case f.Tag != nil && strings.Contains(f.Tag.Value, ` default:"`):
			fmt.Fprintf(&out, "v.%s = cmp.Or(v.%[1]s, default%s.%[1]s)\n", f.name, name)
		case types.ExprString(f.Type) == sourceType:
		case fillsItem && container == "":
			fmt.Fprintf(&out, "fill%s(&v.%s)\n", item, f.name)
		case fillsItem:
			fmt.Fprintf(&out, "v.%s = filled%s(v.%[1]s, fill%[3]s)\n", f.name, container, item)
		case container == "Pointer":
			fmt.Fprintf(&out, "v.%s = clonePointer(v.%[1]s)\n", f.name)
		case container == "Slice":
			fmt.Fprintf(&out, "v.%s = slices.Clone(v.%[1]s)\n", f.name)
		case container == "Map":
			fmt.Fprintf(&out, "v.%s = maps.Clone(v.%[1]s)\n", f.name)
		}
	}
	return out.String()
}
