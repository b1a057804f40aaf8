package figure

import (
	"testing"
	"time"
)

func TestFigures(t *testing.T) {
	for _, c := range [][2]string{
		{Count(0), "0"}, {Count(999), "999"}, {Count(1234567), "1,234,567"},
		{Number(0), "0"}, {Number(99.74), "99.7"}, {Number(100), "100"}, {Number(999.7), "1,000"},
		{Short(1500), "1.5k"}, {Short(999_999), "1M"}, {Bytes(1536), "1.5 KiB"},
		{Milliseconds(0.87), "870 µs"}, {Milliseconds(0.9999), "1 ms"}, {Milliseconds(30_000), "30 s"},
		{Duration(10 * time.Second), "10 s"}, {Duration(90 * time.Minute), "1h30m"}, {Duration(time.Hour), "1h"},
		{Duration(130 * time.Second), "2m10s"},
		{Percent(0), "0%"}, {Percent(2e-8), "0.000002%"}, {Percent(0.99999), ">99.9%"}, {Percent(1), "100%"},
		{Change(1.125), "+12.5%"}, {Change(0.97), "-3.0%"}, {Change(0.99999), "+0.0%"}, {Change(21), "+2,000%"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
