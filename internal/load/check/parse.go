// Package check reads limits such as p99<50ms, and judges runs and comparisons by them.
package check

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/pattern"
	"github.com/fullbore-go/fullbore/internal/input/suggest"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// Limit is a parsed check.
type Limit struct {
	text     string
	step     string // empty for the whole run
	name     string
	quantile float64 // of a name such as p99
	operator string
	bound    float64
	unit     unit
}

type unit int

const (
	nanoseconds unit = iota
	perSecond
	count
	share  // of all requests
	change // second over first, less one
)

var (
	limitSyntax = pattern.Lazy(`^\s*([^<>=!]*?)\s*([<>=!]+)\s*(.*?)\s*$`)
	percentile  = pattern.Lazy(`^p(?:(100|\d\d?(?:[._]\d+)?)|(99)(9+)|\((\d\d?(?:\.\d+)?)\))$`)
	number      = pattern.Lazy(`^(\d+\.?\d*|\.\d+)$`)
)

// Parse reads the limits of a run.
func Parse(expressions []string) ([]Limit, error) { return parseAll(expressions, false) }

// WithoutSteps refuses a limit on a step, for a run that has none.
func WithoutSteps(limits []Limit) error {
	for _, l := range limits {
		if l.step != "" {
			return fmt.Errorf("--check '%s': what stands before the colon names a step, and only a scenario has steps", printable.Clip(l.text, 60))
		}
	}
	return nil
}

// ParseForComparison reads the limits of a comparison: changes such as p99<+10%, and any limit of a run, which then
// applies to the second.
func ParseForComparison(expressions []string) ([]Limit, error) { return parseAll(expressions, true) }

func parseAll(expressions []string, comparing bool) ([]Limit, error) {
	limits := make([]Limit, len(expressions))
	for i, text := range expressions {
		if err := limits[i].parse(text, comparing); err != nil {
			return nil, fmt.Errorf("--check '%s': %w", printable.Clip(text, 60), err)
		}
	}
	return limits, nil
}

func (l *Limit) parse(text string, comparing bool) error {
	rest := text
	if colon := strings.LastIndexByte(text, ':'); colon >= 0 && strings.ContainsAny(text[colon:], "<>=") {
		l.step = strings.TrimSpace(text[:colon])
		rest = text[colon+1:]
	}
	parts := limitSyntax().FindStringSubmatch(rest)
	if parts == nil {
		return errors.New("write a figure, a sign and a limit, such as 'p99<50ms'; the quotes keep < and > from the shell")
	}
	l.text = strings.TrimSpace(text)
	l.name = strings.ToLower(parts[1])
	l.operator = parts[2]
	value := strings.ReplaceAll(parts[3], " ", "")
	switch {
	case strings.ContainsAny(value, "<>="):
		return errors.New("give each limit its own --check")
	case !slices.Contains([]string{"<", "<=", ">", ">=", "=", "=="}, l.operator):
		return fmt.Errorf("%s is not one of <, <=, >, >= and ==", l.operator)
	}
	if err := l.parseName(); err != nil {
		return err
	}
	isShareOfRequests := l.unit == count && !strings.ContainsAny(value, "+-")
	if strings.HasSuffix(value, "%") && !isShareOfRequests {
		return l.parseChange(value, comparing)
	}
	if l.unit != count && l.operator[0] == '=' {
		return errors.New("a measurement is never exactly equal to a limit; use < or >")
	}
	return l.parseBound(value)
}

func (l *Limit) parseName() error {
	switch l.name {
	case "min", "mean", "max":
		l.unit = nanoseconds
	case "rate", "goodput":
		l.unit = perSecond
	case "requests", "succeeded", "failed":
		l.unit = count
	default:
		parts := percentile().FindStringSubmatch(l.name)
		if parts == nil {
			return unknownName(l.name)
		}
		digits := strings.Replace(parts[1], "_", ".", 1) + parts[4]
		if parts[2] != "" {
			digits = parts[2] + "." + parts[3]
		}
		percent, _ := strconv.ParseFloat(digits, 64) // the pattern admits only numbers
		l.name = "p" + digits
		l.quantile = percent / 100
		l.unit = nanoseconds
	}
	return nil
}

func unknownName(name string) error {
	aliases := map[string]string{
		"avg": "mean", "average": "mean", "median": "p50", "med": "p50", "latency": "p99", "rps": "rate", "qps": "rate",
		"throughput": "rate", "errors": "failed", "error_rate": "failed", "failures": "failed", "success": "succeeded",
	}
	if ours, known := aliases[name]; known {
		return fmt.Errorf("%q is called %q here", name, ours)
	}
	name = printable.Clip(name, 30)
	names := []string{"min", "mean", "max", "rate", "goodput", "requests", "succeeded", "failed"}
	return fmt.Errorf("there is no figure %q%s", name, cmp.Or(suggest.Hint(name, names),
		"; use a percentile such as p99 or p99.9, or one of "+strings.Join(names, ", ")))
}

func (l *Limit) parseChange(value string, comparing bool) error {
	switch {
	case !comparing:
		return errors.New("a change in percent needs two runs, and belongs to compare; here write a limit such as " + l.example())
	case l.step != "":
		return errors.New("a change can be checked only for the whole run; give a step a limit such as 'login:p99<50ms'")
	case l.name != "rate" && l.name != "p50" && l.name != "p99":
		return errors.New("a change can be checked for rate, p50 and p99")
	case value[0] != '+' && value[0] != '-' || !number().MatchString(value[1:len(value)-1]) || l.operator[0] == '=':
		return errors.New("write a change with its sign, such as 'p99<+10%' or 'rate>-5%'")
	}
	var err error
	l.unit = change
	l.bound, err = strconv.ParseFloat(value[:len(value)-1]+"e-2", 64)
	if err != nil || l.bound <= -1 {
		return errors.New("no figure can change by that much")
	}
	return nil
}

func (l *Limit) parseBound(value string) error {
	wrong := errors.New("write the limit as in " + l.example())
	if l.unit == nanoseconds {
		d, err := time.ParseDuration(value)
		if number().MatchString(value) {
			return fmt.Errorf("the limit needs a unit, such as %sms or %[1]ss", printable.Clip(value, 20))
		}
		l.bound = float64(d)
		if err != nil || d < 0 {
			return wrong
		}
		return nil
	}
	exponent := ""
	if l.unit == perSecond {
		value = strings.TrimSuffix(value, "/s")
		if strings.HasSuffix(value, "k") {
			value, exponent = value[:len(value)-1], "e3"
		}
	} else if strings.HasSuffix(value, "%") {
		value = value[:len(value)-1]
		exponent = "e-2"
		l.unit = share
	}
	var err error
	l.bound, err = strconv.ParseFloat(value+exponent, 64)
	switch {
	case err != nil || !number().MatchString(value) || l.unit == share && l.bound > 1:
		return wrong
	case l.unit == count && strings.Contains(value, "."):
		return errors.New("a count is a whole number; for a share of the requests write a percentage, such as 'failed<1%'")
	}
	return nil
}

func (l *Limit) example() string {
	switch {
	case l.unit == nanoseconds:
		return "'" + l.name + "<50ms'"
	case l.unit == perSecond:
		return "'" + l.name + ">1000'"
	case l.name == "failed":
		return "'failed<0.1%' or 'failed==0'"
	}
	return "'" + l.name + ">=1000'"
}
