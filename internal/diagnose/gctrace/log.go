package gctrace

import (
	"bytes"
	"cmp"
	"io"
)

const (
	// longestLine is where a line is taken in pieces.
	longestLine = 64 << 10
	// patience is how many lines of other output may stand inside a cycle's text.
	patience = 16
)

// A Log finds the cycles in the UTF-8 text that is written to it, whatever stands before or after them on a line.
// The zero value is ready for use.
type Log struct {
	// Other, if set, gets the text that is no part of a cycle.
	Other io.Writer

	tally   tally
	partial []byte // a line whose end has not come
	lines   int64
	file    File
	broken  fragment
}

// A File is what one file added to a log.
type File struct {
	Cycles int64
	// Damaged counts the lines that start as a cycle and cannot be read. The first is line FirstDamaged.
	Damaged, FirstDamaged int64
}

// A fragment is the start of a cycle that other output interrupted.
type fragment struct {
	text []byte
	line int64
	// indent is the length of what stood before it. A log's prefix is as long on the line that continues it.
	indent int
	// opened says that it has come as far as the @, and so is no prose.
	opened bool
}

// Write never fails.
func (l *Log) Write(text []byte) (int, error) {
	for rest := text; len(rest) > 0; {
		piece := rest[:min(len(rest), longestLine)]
		end := bytes.IndexByte(piece, '\n')
		if end >= 0 {
			piece = piece[:end+1]
		}
		rest = rest[len(piece):]
		if end < 0 || len(l.partial) > 0 {
			l.partial = append(l.partial, piece...)
			piece = l.partial
		}
		switch {
		case end >= 0:
			l.scan(piece)
			l.partial, l.lines = l.partial[:0], l.lines+1
		case len(l.partial) >= longestLine:
			l.shed()
		}
	}
	return len(text), nil
}

// shed scans an overlong line, but for an end that may be the start of a cycle.
func (l *Log) shed() {
	cut := len(l.partial) - longestCycle
	if last := bytes.LastIndex(l.partial[cut:], []byte("gc ")); last >= 0 {
		cut += last
	} else {
		cut = len(l.partial) - len("gc")
	}
	l.scan(l.partial[:cut])
	l.partial = append(l.partial[:0], l.partial[cut:]...)
}

// EndFile reads a last line that has no end. What is written next continues the log, as a rotated file does.
func (l *Log) EndFile() File {
	l.scan(l.partial)
	l.giveUp()
	file := l.file
	l.partial = l.partial[:0]
	l.lines = 0
	l.file = File{}
	return file
}

// Summary ends the log. It is nil if there was no cycle.
func (l *Log) Summary() *Summary {
	l.EndFile()
	return l.tally.summary()
}

func (l *Log) scan(line []byte) {
	if bytes.Contains(line, []byte("gc\u00a0")) && bytes.Contains(line, []byte("@")) { // a cycle, as a web page or a chat spoils it
		l.file.Damaged++
		l.file.FirstDamaged = cmp.Or(l.file.FirstDamaged, l.lines+1)
	}
	if len(l.broken.text) > 0 {
		line = l.mend(line)
	}
	l.tally.notice(line)
	for from := 0; ; {
		start := bytes.Index(line[from:], []byte("gc "))
		if start < 0 {
			l.pass(line)
			return
		}
		start += from
		var cycle Cycle
		s := scanner{text: line[start:min(len(line), start+longestCycle)]}
		if !s.opening(&cycle) {
			l.suspect(s.text, start)
			from = start + len("gc ")
			continue
		}
		l.giveUp()
		l.pass(line[:start])
		if s.rest(&cycle) {
			l.add(&cycle)
			line, from = afterCycle(line[start+s.at:]), 0
			continue
		}
		l.broken = fragment{append(l.broken.text, s.text[:certain(s.text)]...), l.lines + 1, start, true}
		line, from = line[start+max(len(l.broken.text), len("gc ")):], 0
	}
}

// suspect keeps a "gc " that is most likely prose, in case the next lines continue it.
func (l *Log) suspect(text []byte, indent int) {
	const enough = 32 // for a number and a date
	if !l.broken.opened {
		l.broken = fragment{append(l.broken.text[:0], text[:certain(text[:min(len(text), enough)])]...), l.lines + 1, indent, false}
	}
}

// certain returns how much of a broken cycle's text is the runtime's.
func certain(text []byte) int {
	var cycle Cycle
	s := scanner{text: beforeDate(text)}
	s.opening(&cycle)
	s.rest(&cycle)
	return s.sure
}

// afterCycle drops the line ending that belongs to a cycle.
func afterCycle(rest []byte) []byte { return bytes.TrimLeft(rest, "\r\n") }

// mend continues the broken cycle with line, if that fits, and returns the rest of the line.
func (l *Log) mend(line []byte) []byte {
	have := len(l.broken.text)
	for _, indent := range [...]int{0, l.broken.indent} {
		if indent >= len(line) || isDigit(l.broken.text[have-1]) && isDigit(line[indent]) {
			continue
		}
		var cycle Cycle
		s := scanner{text: append(l.broken.text, line[indent:min(len(line), indent+longestCycle-have)]...)}
		if s.opening(&cycle) && s.rest(&cycle) {
			l.broken = fragment{text: l.broken.text[:0]}
			l.add(&cycle)
			return afterCycle(line[indent+s.at-have:])
		}
		// Digits alone may as well open a line of other output.
		if sure := certain(s.text); sure > have && len(bytes.Trim(s.text[have:sure], "0123456789.")) > 0 {
			l.broken.text, l.broken.opened = s.text[:sure], true
			return line[indent+sure-have:]
		}
	}
	if l.lines-l.broken.line >= patience {
		l.giveUp()
	}
	return line
}

func (l *Log) giveUp() {
	if l.broken.opened {
		l.file.Damaged++
		l.file.FirstDamaged = cmp.Or(l.file.FirstDamaged, l.broken.line)
	}
	l.broken = fragment{text: l.broken.text[:0]}
}

func (l *Log) add(cycle *Cycle) {
	l.file.Cycles++
	l.tally.add(cycle)
}

func (l *Log) pass(text []byte) {
	if l.Other != nil && len(text) > 0 {
		_, _ = l.Other.Write(text) // the cycles are still wanted
	}
}
