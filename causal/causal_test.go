package causal_test

import (
	"testing"

	"github.com/fullbore-go/fullbore/causal"
)

func TestMarkersAllocateNothing(t *testing.T) {
	allocations := testing.AllocsPerRun(100, func() {
		causal.Progress("work")
		causal.Begin("wait").End()
		causal.Span{}.End()
	})
	if allocations != 0 {
		t.Errorf("the markers allocate %v times", allocations)
	}
}

func BenchmarkProgress(b *testing.B) {
	for range b.N {
		causal.Progress("work")
	}
}

func BenchmarkSpan(b *testing.B) {
	for range b.N {
		causal.Begin("wait").End()
	}
}
