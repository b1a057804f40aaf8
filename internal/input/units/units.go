// Package units reads durations and sizes as people write them in flags and files.
package units

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
)

// ParseDuration reads a duration in a file, where only zero may go without a unit.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	d, err := time.ParseDuration(text)
	switch {
	case strings.HasPrefix(text, "-"):
		return 0, fmt.Errorf("duration %q is negative", text)
	case err == nil:
		return d, nil
	case isDecimal(text):
		return 0, fmt.Errorf("duration %q has no unit; write %ss or %sms", text, text, text)
	}
	return 0, fmt.Errorf("%q is not a duration; write it like 500ms, 10s or 1h30m", text)
}

// A Duration is the value of a flag, where a bare number is seconds.
type Duration time.Duration

// Set reads the flag's text.
func (d *Duration) Set(text string) error {
	text = strings.TrimSpace(text)
	if isDecimal(text) {
		text += "s"
	}
	parsed, err := ParseDuration(text)
	if err == nil {
		*d = Duration(parsed)
	}
	return err
}

// String leaves out the zero parts that time.Duration prints: 1h, not 1h0m0s.
func (d Duration) String() string {
	text := time.Duration(d).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// Type names the value in a command's help.
func (Duration) Type() string { return "duration" }

// A Size is a number of bytes, in a flag or a file.
type Size int64

var sizeUnits = []struct {
	name  string
	bytes int64
}{
	{"TiB", 1 << 40}, {"TB", 1e12}, {"GiB", 1 << 30}, {"GB", 1e9},
	{"MiB", 1 << 20}, {"MB", 1e6}, {"KiB", 1 << 10}, {"kB", 1e3}, {"B", 1}, {"", 1},
}

// ParseSize reads 4096, 64KiB or 1.5MB. It refuses 64k, which other tools read in two ways.
func ParseSize(text string) (Size, error) {
	text = strings.TrimSpace(text)
	name := strings.TrimLeft(text, "0123456789.")
	number := strings.TrimSuffix(text, name)
	for _, unit := range sizeUnits {
		if !isDecimal(number) || !strings.EqualFold(strings.TrimSpace(name), unit.name) {
			continue
		}
		size, ok := new(big.Rat).SetString(number)
		if ok {
			size.Mul(size, big.NewRat(unit.bytes, 1))
		}
		if !ok || size.Cmp(big.NewRat(math.MaxInt64, 1)) > 0 {
			return 0, fmt.Errorf("size %q is too large", text)
		}
		if unit.bytes == 1 && !size.IsInt() {
			return 0, fmt.Errorf("size %q is not a whole number of bytes", text)
		}
		return Size(new(big.Int).Quo(size.Num(), size.Denom()).Int64()), nil
	}
	return 0, fmt.Errorf("%q is not a size; write it like 4096, 64KiB or 1MB", text)
}

// Set reads the flag's text.
func (s *Size) Set(text string) error {
	parsed, err := ParseSize(text)
	if err == nil {
		*s = parsed
	}
	return err
}

// UnmarshalText reads the value in a file.
func (s *Size) UnmarshalText(text []byte) error { return s.Set(string(text)) }

// String uses the largest unit that loses nothing.
func (s Size) String() string {
	for _, unit := range sizeUnits {
		if s != 0 && unit.bytes > 1 && int64(s)%unit.bytes == 0 {
			return strconv.FormatInt(int64(s)/unit.bytes, 10) + unit.name
		}
	}
	return strconv.FormatInt(int64(s), 10)
}

// Type names the value in a command's help.
func (Size) Type() string { return "size" }

func isDecimal(text string) bool {
	digits := strings.Replace(text, ".", "", 1)
	return digits != "" && len(digits) <= 30 && strings.Trim(digits, "0123456789") == ""
}
