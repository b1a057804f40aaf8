package manual

import (
	"go/token"
	"go/types"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// go doc shows no field of an alias, and a user cannot name an internal type.
func TestPublicPackagesShowNoInternalType(t *testing.T) {
	var paths []string
	for _, name := range []string{"gateway", "load", "frame", "httppool", "grpcpool", "causal"} {
		paths = append(paths, module+name)
	}
	packages := compiled(t, token.NewFileSet(), paths...)
	for _, path := range paths {
		public, err := packages.Import(path)
		testenv.Must(t, err)
		for _, name := range public.Scope().Names() {
			if !token.IsExported(name) {
				continue
			}
			for _, part := range visibleTypes(public.Scope().Lookup(name)) {
				if strings.Contains(part.String(), module+"internal/") {
					t.Errorf("%s.%s shows %s", public.Name(), name, part)
				}
			}
		}
	}
}

// visibleTypes returns the type of an object and, if it declares one, those of its exported fields and methods.
func visibleTypes(object types.Object) []types.Type {
	own := types.Unalias(object.Type())
	visible := []types.Type{own}
	if _, declares := object.(*types.TypeName); !declares {
		return visible
	}
	receiver := own
	if !types.IsInterface(own) {
		receiver = types.NewPointer(own)
	}
	for method := range types.NewMethodSet(receiver).Methods() {
		if method.Obj().Exported() {
			visible = append(visible, method.Type())
		}
	}
	switch underlying := own.Underlying().(type) {
	case *types.Struct:
		for field := range underlying.Fields() {
			if field.Exported() {
				visible = append(visible, field.Type())
			}
		}
	case *types.Interface: // it has only its methods
	default:
		visible = append(visible, underlying)
	}
	return visible
}
