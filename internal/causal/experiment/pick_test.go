package experiment

import (
	"slices"
	"testing"

	"github.com/fullbore-go/fullbore/internal/causal/overlay"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestRuntimeHasTheFunctionsThatPickingNames(t *testing.T) {
	if err := overlay.Supported(); err != nil {
		t.Skip(err)
	}
	program, err := overlay.Build(t.Context(), overlay.Source{Package: "../overlay/testdata/subject"})
	testenv.Must(t, err)
	defer program.Close()
	for _, name := range slices.Concat(actionableRuntime, trampolines) {
		if target, err := program.Resolve(name); err != nil || target.Function != name {
			t.Errorf("%s resolves to %q: %v", name, target.Function, err)
		}
	}
}
