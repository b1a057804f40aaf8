package units

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// A Rate is the value of a flag, in times a second. It reads 500, 0.5 or 30/m.
type Rate float64

// Set reads the flag's text.
func (r *Rate) Set(text string) error {
	number, per, found := strings.Cut(text, "/")
	n, err := strconv.ParseFloat(number, 64)
	period := time.Second
	if found && err == nil {
		period, err = time.ParseDuration(per)
		if err != nil {
			period, err = time.ParseDuration("1" + per)
		}
	}
	if err != nil || !(n > 0) || period <= 0 {
		return errors.New("write a number above 0, such as 500, 0.5 or 30/m")
	}
	*r = Rate(n / period.Seconds())
	return nil
}

// String is empty, since no rate has a default.
func (*Rate) String() string { return "" }

// Type names the value in a command's help.
func (*Rate) Type() string { return "rate" }
