package units

import "testing"

func TestDuration(t *testing.T) {
	for text, want := range map[string]string{
		"500ms": "500ms", "1h30m": "1h30m", "60m": "1h", "10": "10s", " 0.5 ": "500ms", "0": "0s",
		"": "", "-1s": "", "1d": "", "1e3": "", "9999999999999": "",
	} {
		var d Duration
		if err := d.Set(text); (err != nil) != (want == "") || err == nil && d.String() != want {
			t.Errorf("%q: got %v, %v; want %q", text, d, err, want)
		}
	}
	if d, err := ParseDuration("10"); err == nil {
		t.Errorf("a bare number in a file read as %v", d)
	}
}

func TestSize(t *testing.T) {
	for text, want := range map[string]Size{
		"4096": 4096, "010": 10, "64KiB": 65536, "1MB": 1e6, "1.5 kb": 1500, "0": 0, "10GiB": 10 << 30, "9223372036854775807": 1<<63 - 1,
		"": -1, "64k": -1, "-1": -1, "1.5": -1, "MB": -1, "1.2.3MB": -1, "8388608TiB": -1,
	} {
		got, err := ParseSize(text)
		if (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
		if again, _ := ParseSize(got.String()); again != got {
			t.Errorf("%d is printed as %s", got, got)
		}
	}
}
