// Package grpcschema finds a gRPC method's schema, in files or by reflection, and turns JSON into its messages.
package grpcschema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/fullbore-go/fullbore/internal/input/suggest"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// A Schema is a set of proto files with their imports.
type Schema struct {
	protos map[string]*descriptorpb.FileDescriptorProto
	files  *protoregistry.Files
	// served lists a server's services, of which only some may have been fetched.
	served []string
}

func newSchema() *Schema {
	return &Schema{protos: map[string]*descriptorpb.FileDescriptorProto{}, files: new(protoregistry.Files)}
}

func (s *Schema) add(file *descriptorpb.FileDescriptorProto) {
	if s.protos[file.GetName()] == nil {
		s.protos[file.GetName()] = file
	}
}

func (s *Schema) addWithImports(file protoreflect.FileDescriptor) {
	if s.protos[file.Path()] != nil {
		return
	}
	s.add(protodesc.ToFileDescriptorProto(file))
	for i := range file.Imports().Len() {
		s.addWithImports(file.Imports().Get(i))
	}
}

// addKnown adds a file that this program has built in, such as the well-known types.
func (s *Schema) addKnown(path string) bool {
	file, err := protoregistry.GlobalFiles.FindFileByPath(path)
	if err == nil {
		s.addWithImports(file)
	}
	return err == nil
}

func (s *Schema) missingImports() (missing []string) {
	for _, file := range s.protos {
		for _, path := range file.GetDependency() {
			if s.protos[path] == nil {
				missing = append(missing, path)
			}
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing)
}

// link lets an import be absent, since servers often lack those that only declare options.
func (s *Schema) link() (err error) {
	for _, path := range s.missingImports() {
		s.addKnown(path)
	}
	var set descriptorpb.FileDescriptorSet
	for _, file := range s.protos {
		set.File = append(set.File, file)
	}
	s.files, err = protodesc.FileOptions{AllowUnresolvable: true}.NewFiles(&set)
	return err
}

// SplitPath reads /package.Service/Method, or the same with a dot before the method.
func SplitPath(path string) (service, method string, err error) {
	name := strings.Trim(path, "/")
	cut := strings.LastIndexByte(name, '/')
	if cut < 0 {
		cut = strings.LastIndexByte(name, '.')
	}
	if cut <= 0 || !protoreflect.FullName(name[:cut]).IsValid() || !protoreflect.Name(name[cut+1:]).IsValid() {
		return "", "", fmt.Errorf("a gRPC URL ends in /package.Service/Method, not %q", printable.Clip(path, 80))
	}
	return name[:cut], name[cut+1:], nil
}

// Method finds a method, or lists those that there are.
func (s *Schema) Method(service, name string) (*Method, error) {
	found, _ := s.files.FindDescriptorByName(protoreflect.FullName(service))
	descriptor, ok := found.(protoreflect.ServiceDescriptor)
	if !ok {
		return nil, unknown("service", service, "the schema", s.services())
	}
	methods := descriptor.Methods()
	method := methods.ByName(protoreflect.Name(name))
	if method == nil {
		return nil, unknown("method", name, service, names(methods.Len(), func(i int) string { return string(methods.Get(i).Name()) }))
	}
	if method.Input().IsPlaceholder() {
		return nil, fmt.Errorf("the schema lacks %s, since it lacks %s; a protoset needs protoc's --include_imports",
			method.Input().FullName(), strings.Join(s.missingImports(), ", "))
	}
	return newMethod(method, s.files), nil
}

func (s *Schema) services() []string {
	all := slices.Clone(s.served)
	for file := range s.files.RangeFiles {
		all = append(all, names(file.Services().Len(), func(i int) string { return string(file.Services().Get(i).FullName()) })...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func names(count int, name func(int) string) (all []string) {
	for i := range count {
		all = append(all, name(i))
	}
	return all
}

func unknown(kind, name, owner string, valid []string) error {
	const maxListLength = 2000
	return fmt.Errorf("%s has no %s %q (it has: %s)%s", owner, kind, name,
		cmp.Or(printable.Clip(strings.Join(valid, ", "), maxListLength), "none"), suggest.Hint(name, valid))
}
