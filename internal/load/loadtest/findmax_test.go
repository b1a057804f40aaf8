package loadtest

import "testing"

func TestTheSearchEndsJustUnderTheLimit(t *testing.T) {
	for _, limit := range []float64{0.5, 1.5, 37, 100, 999, 52_000, 3e6} {
		for _, headroom := range []float64{1, 1.2, 100} { // how much more can be sent than kept
			var s search
			tries := 0
			for rate := float64(firstTriedRate); rate > 0 && tries <= maxTries; tries++ {
				rate = s.next(rate, min(rate, limit*headroom), rate <= limit)
			}
			if tries > 16 || s.kept > limit || limit >= 1 && s.kept*searchPrecision < limit {
				t.Errorf("a limit of %v with headroom %v gave %v in %d tries", limit, headroom, s.kept, tries)
			}
		}
	}
}
