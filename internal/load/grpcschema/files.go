package grpcschema

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/fullbore-go/fullbore/internal/engine/pattern"
	"github.com/fullbore-go/fullbore/internal/input/textfile"
)

const maxFileSize = 64 << 20

// Read builds a schema from .proto files, whose imports are sought under importPaths, and from protosets.
func Read(ctx context.Context, protos, importPaths, protosets []string) (*Schema, error) {
	s := newSchema()
	for _, path := range protosets {
		if err := s.addProtoset(path); err != nil {
			return nil, fmt.Errorf("--protoset: %w", err)
		}
	}
	if err := s.compile(ctx, protos, importPaths); err != nil {
		return nil, fmt.Errorf("--proto: %w", err)
	}
	if err := s.link(); err != nil {
		return nil, fmt.Errorf("the schema is not valid: %w", err)
	}
	return s, nil
}

func (s *Schema) addProtoset(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return err
	}
	var set descriptorpb.FileDescriptorSet
	if len(data) > maxFileSize || proto.Unmarshal(data, &set) != nil || len(set.GetFile()) == 0 {
		return fmt.Errorf("%s is not a descriptor set of at most 64 MiB; make one with protoc --include_imports -o, or give a .proto file to --proto", path)
	}
	for _, descriptor := range set.GetFile() {
		s.add(descriptor)
	}
	return nil
}

func (s *Schema) compile(ctx context.Context, protos, importPaths []string) error {
	roots, names := slices.Clone(importPaths), make([]string, len(protos))
	for i, path := range protos {
		names[i], roots = locate(path, roots)
	}
	for _, path := range protos { // imports are often relative to a folder above the file
		for dir, _ := filepath.Abs(path); dir != filepath.Dir(dir); {
			dir = filepath.Dir(dir)
			roots = append(roots, dir)
		}
	}
	roots = append(roots, ".")
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{
		Accessor: func(name string) (io.ReadCloser, error) {
			text, err := readUnder(roots, name)
			return io.NopCloser(bytes.NewReader(text)), err
		},
	})}
	files, err := compiler.Compile(ctx, names...)
	if err != nil {
		return explainEdition(err, roots)
	}
	for _, file := range files {
		s.addWithImports(file)
	}
	return nil
}

var editionStatement = pattern.Lazy(`(?m)(?:^|\*/)\s*edition\s*=\s*["'](\d{4})["']`)

// explainEdition replaces an error in a file of an edition that the compiler does not know. That error
// may be about the edition's new syntax, and not name it.
func explainEdition(err error, roots []string) error {
	const latest = "2023"
	located, isLocated := errors.AsType[reporter.ErrorWithPos](err)
	if !isLocated {
		return err
	}
	name := located.GetPosition().Filename
	text, _ := readUnder(roots, name) // without it, the compiler's error stands
	match := editionStatement().FindSubmatch(text)
	if match == nil || string(match[1]) <= latest {
		return err
	}
	return fmt.Errorf("%s is of edition %s, and .proto files are read only up to edition %s; "+
		"compile it with protoc --include_imports -o schema.pb, and give that to --protoset", name, match[1], latest)
}

// locate names a file as an import would, so that it is not compiled twice under two names.
func locate(path string, roots []string) (string, []string) {
	if _, err := os.Stat(path); err != nil {
		return filepath.ToSlash(path), roots
	}
	absolute, _ := filepath.Abs(path)
	for _, root := range roots {
		root, _ = filepath.Abs(root)
		if name, err := filepath.Rel(root, absolute); err == nil && filepath.IsLocal(name) {
			return filepath.ToSlash(name), roots
		}
	}
	return filepath.Base(path), append(roots, filepath.Dir(path))
}

func readUnder(roots []string, name string) ([]byte, error) {
	for _, root := range roots {
		text, err := textfile.Read(filepath.Join(root, name), maxFileSize)
		if !errors.Is(err, os.ErrNotExist) {
			return text, err
		}
	}
	return nil, fmt.Errorf("cannot find %s; name the folder that it is under with -I", name)
}
