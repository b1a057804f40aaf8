package overlay

import "testing"

// A sample may land anywhere, in wrappers and assembly too.
func TestEveryAddressCanBeSummarised(t *testing.T) {
	b := subject(t)
	var samples []*sample
	for _, r := range b.symbols.rows {
		samples = append(samples, &sample{pcs: []uint64{r.pc}, cpu: 1})
	}
	for _, share := range b.summarise(samples).Shares {
		if share.Function == "" || share.IsLine && share.File == "" {
			t.Fatalf("%+v has no name or no file", share.Target)
		}
	}
}
