package warm

import (
	"math/rand/v2"
	"testing"
)

func TestHistoryAgreesWithAMap(t *testing.T) {
	random, model := rand.New(rand.NewPCG(1, 2)), map[uint64]uint64{}
	var h history
	for range 50_000 {
		hash, action := random.Uint64N(10_000)*0x9e3779b97f4a7c15, 1+random.Uint64N(3)
		if got := h.repeats(hash, action); got != (model[hash] == action) {
			t.Fatalf("hash %x with action %d after %d: got %v", hash, action, model[hash], got)
		}
		model[hash] = action
	}
}
