package gctrace

import (
	"bytes"
	"math"
)

// maxCycleLength is more than the text of any cycle.
const maxCycleLength = 512

// A scanner reads the text of one cycle. After its first failure it reads nothing more.
type scanner struct {
	text   []byte
	offset int
	// trusted is how much of text is certainly the runtime's. The runtime writes each number and word separately, so the
	// program's own output can follow any of them. Digits that follow a number would change its value.
	trusted int
	failed  bool
}

// accept reads a word if it comes next.
func (s *scanner) accept(word string) bool {
	rest := s.text[s.offset:]
	if s.failed || len(rest) < len(word) || string(rest[:len(word)]) != word {
		return false
	}
	s.offset += len(word)
	s.trusted = s.offset
	return true
}

// expect reads one of the spellings of a word.
func (s *scanner) expect(spellings ...string) {
	for _, word := range spellings {
		if s.accept(word) {
			return
		}
	}
	s.failed = true
}

// number reads a decimal as the runtime prints it: no sign, no exponent.
func (s *scanner) number() float64 {
	const maxDigits = 15 // exact in a float64
	value, scale, digits, fraction := 0.0, 1.0, 0, false
	for ; !s.failed && s.offset < len(s.text); s.offset++ {
		c := s.text[s.offset]
		if c == '.' && !fraction && digits > 0 {
			fraction = true
			continue
		}
		if !isDigit(c) {
			break
		}
		value, digits = value*10+float64(c-'0'), digits+1
		if fraction {
			scale *= 10
		}
	}
	s.failed = s.failed || digits == 0 || digits > maxDigits
	if s.failed {
		return 0
	}
	if s.offset == len(s.text) || startsLogLine(s.text[s.offset]) {
		s.trusted = s.offset
	}
	return value / scale
}

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

// startsLogLine reports whether c is likely to be the first character of a log line, so that the number before it is complete.
func startsLogLine(c byte) bool { return isLetter(c) || c == '{' || c == '[' || c == 0x1b }

// notes reads remarks in brackets, and reports whether one says that the cycle was forced.
func (s *scanner) notes() (forced bool) {
	for !s.failed && bytes.HasPrefix(s.text[s.offset:], []byte(" (")) {
		note, _, closed := bytes.Cut(s.text[s.offset+2:], []byte(")"))
		if !closed {
			break
		}
		forced = forced || string(note) == "forced"
		s.offset += len(note) + len(" ()")
		s.trusted = s.offset
	}
	return forced
}

// opening reads "gc 7 @", which is enough to know a cycle from prose.
func (s *scanner) opening(c *Cycle) bool {
	s.expect("gc ")
	c.Number = int64(s.number())
	s.expect(" @")
	return !s.failed
}

// rest reads what follows the opening.
func (s *scanner) rest(c *Cycle) bool {
	c.AtSeconds = s.number()
	s.expect("s ")
	c.CPUPercent = s.number()
	s.expect("%")
	s.notes()
	s.expect(": ")
	s.clock(c)
	s.cpu(c)
	s.sizes(c)
	c.Forced = s.notes()
	return !s.failed
}

// clock reads three phases, or the five of Go 1.5 and 1.6. Only the first and the last stop the world.
func (s *scanner) clock(c *Cycle) {
	first := s.number()
	s.expect("+")
	c.MarkMS = s.number()
	s.expect("+")
	last := s.number()
	for s.accept("+") {
		c.MarkMS, last = roundMilliseconds(c.MarkMS+last), s.number()
	}
	c.PauseMS = roundMilliseconds(first + last)
	s.expect(" ms clock, ")
}

func (s *scanner) cpu(c *Cycle) {
	first := s.number()
	s.expect("+")
	c.AssistCPUMS = s.number()
	for s.accept("+") { // the scan and the barrier of Go 1.5
		c.BackgroundCPUMS, c.AssistCPUMS = c.BackgroundCPUMS+c.AssistCPUMS, s.number()
	}
	s.expect("/", `\/`)
	c.BackgroundCPUMS = roundMilliseconds(c.BackgroundCPUMS + s.number())
	s.expect("/", `\/`)
	c.IdleCPUMS = s.number()
	s.expect("+")
	c.PauseCPUMS = roundMilliseconds(first + s.number())
	s.expect(" ms cpu, ")
}

func (s *scanner) sizes(c *Cycle) {
	c.StartMB = s.number()
	s.arrow()
	c.EndMB = s.number()
	s.arrow()
	c.LiveMB = s.number()
	s.expect(" MB, ")
	for !s.failed {
		value := s.number()
		switch {
		case s.accept(" MB goal, "):
			c.GoalMB = value
		case s.accept(" MB stacks, "):
			c.StacksMB = value
		case s.accept(" MB globals, "):
			c.GlobalsMB = value
		case s.accept(" P"):
			c.Procs = int(value)
			return
		default:
			s.unknownField()
		}
	}
}

// arrow also reads the spellings of JSON and HTML.
func (s *scanner) arrow() { s.expect("->", `-\u003e`, `-\u003E`, "-&gt;") }

// unknownField passes over the name of a figure that a later Go may add.
func (s *scanner) unknownField() {
	trusted := s.trusted
	s.expect(" ")
	for s.offset < len(s.text) && (isLetter(s.text[s.offset]) || s.text[s.offset] == ' ') {
		s.offset++
	}
	s.expect(", ")
	if s.failed {
		s.trusted = trusted
	}
}

// roundMilliseconds removes the rounding error of adding decimals. The runtime prints at most three places.
func roundMilliseconds(ms float64) float64 { return math.Round(ms*1000) / 1000 }

// fitsDateShape reports whether c matches one character of a date's pattern, where d is a digit and - may also be /.
func fitsDateShape(c, want byte) bool {
	switch want {
	case 'd':
		return isDigit(c) || c == want
	case '-':
		return c == '-' || c == '/'
	}
	return c == want
}

// beforeDate returns text up to the first date, such as the one that opens a line of package log.
func beforeDate(text []byte) []byte {
	const shape = "20dd-dd-dd"
next:
	for start := 0; start+len(shape) <= len(text); start++ {
		for i, c := range text[start : start+len(shape)] {
			if !fitsDateShape(c, shape[i]) {
				continue next
			}
		}
		return text[:start]
	}
	return text
}
