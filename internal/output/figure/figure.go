// Package figure writes measured numbers for people: about three digits that matter, and a unit.
package figure

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// digits writes a number with three significant digits, or all of those before the point.
func digits(value float64) string {
	decimals := 0
	for limit := 99.95; value != 0 && math.Abs(value) < limit && decimals < 9; limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

func trimmed(value float64) string {
	text := digits(value)
	if strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}

// Count writes an exact number with its thousands set apart: 1,234,567.
func Count(n uint64) string {
	text := strconv.FormatUint(n, 10)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Plural writes a count with its noun: 1 run, 1,200 runs.
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(uint64(n)) + " " + noun
}

// Number writes a measured number: 0.25, 99.7, 48,213.
func Number(value float64) string {
	if value >= 999.5 {
		return Count(uint64(math.Round(value)))
	}
	return trimmed(value)
}

// Short writes a number for the axis of a chart: 250, 1.5k, 20M.
func Short(value float64) string {
	scaled, prefix := scale(value, 1000, "", "k", "M", "G", "T")
	return trimmed(scaled) + prefix
}

// Bytes writes a size: 512 B, 1.5 MiB.
func Bytes(size float64) string {
	scaled, unit := scale(size, 1024, " B", " KiB", " MiB", " GiB", " TiB")
	return trimmed(scaled) + unit
}

// Milliseconds writes a time that is given in milliseconds: 870 µs, 1.2 ms, 30 s.
func Milliseconds(ms float64) string {
	if ms == 0 {
		return "0"
	}
	scaled, unit := scale(ms*1e6, 1000, " ns", " µs", " ms", " s")
	return trimmed(scaled) + unit
}

// Duration writes the length of a run: 250 ms, 10 s, 1h30m.
func Duration(d time.Duration) string {
	if d < 100*time.Second {
		return Milliseconds(d.Seconds() * 1000)
	}
	text := d.Round(time.Second).String()
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(text)
}

// Percent writes a share from 0 to 1. It never rounds to 0% or 100% what is not quite that.
func Percent(share float64) string {
	if share < 1 && share >= 0.9995 {
		return ">99.9%"
	}
	return trimmed(share*100) + "%"
}

// Change writes a ratio as a signed change: +12.5%, -3.0%.
func Change(ratio float64) string {
	percent := (ratio - 1) * 100
	switch {
	case percent >= 99.95:
		return "+" + Number(percent) + "%"
	case percent > -0.05:
		return "+" + strconv.FormatFloat(math.Abs(percent), 'f', 1, 64) + "%"
	}
	return strconv.FormatFloat(percent, 'f', 1, 64) + "%"
}

func scale(value, step float64, units ...string) (float64, string) {
	for len(units) > 1 && math.Abs(value) >= step-0.5 {
		value, units = value/step, units[1:]
	}
	return value, units[0]
}
