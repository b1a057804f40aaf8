package frame

import (
	"testing"

	wire "github.com/fullbore-go/fullbore/internal/engine/wire/frame"
)

// The constants are spelled out, so that go doc shows their values.
func TestStatusesAreTheCodecs(t *testing.T) {
	for public, internal := range map[Status]Status{OK: wire.Success, NotProcessed: wire.NotSent, OutcomeUnknown: wire.Unknown} {
		if public != internal {
			t.Errorf("status %#x is %#x in the codec", public, internal)
		}
	}
}
