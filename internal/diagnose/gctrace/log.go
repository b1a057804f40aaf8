package gctrace

import (
	"bytes"
	"cmp"
	"io"
)

const (
	// maxLineLength is the length above which a line is scanned in pieces.
	maxLineLength = 64 << 10
	// maxInterruptingLines is how many lines of other output may stand inside a cycle's text.
	maxInterruptingLines = 16
)

// A Log finds the cycles in the UTF-8 text that is written to it, whatever stands before or after them on a line.
// The zero value is ready for use.
type Log struct {
	// Other, if set, gets the text that is no part of a cycle.
	Other io.Writer

	aggregator  aggregator
	partial     []byte // a line whose end has not come
	lines       int64
	file        File
	interrupted fragment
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
	// opened says that it reaches the @, so it is certainly a cycle and not ordinary text.
	opened bool
}

// Write scans text for cycles. It never fails.
func (l *Log) Write(text []byte) (int, error) {
	for rest := text; len(rest) > 0; {
		piece := rest[:min(len(rest), maxLineLength)]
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
		case len(l.partial) >= maxLineLength:
			l.scanOverlongLine()
		}
	}
	return len(text), nil
}

// scanOverlongLine scans an overlong line, and keeps only an end that may be the start of a cycle.
func (l *Log) scanOverlongLine() {
	cut := len(l.partial) - maxCycleLength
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
	l.dropInterrupted()
	file := l.file
	l.partial = l.partial[:0]
	l.lines = 0
	l.file = File{}
	return file
}

// Summary ends the log. It is nil if there was no cycle.
func (l *Log) Summary() *Summary {
	l.EndFile()
	return l.aggregator.summary()
}

func (l *Log) scan(line []byte) {
	if bytes.Contains(line, []byte("gc\u00a0")) && bytes.Contains(line, []byte("@")) { // a cycle that was copied from a web page or a chat
		l.file.Damaged++
		l.file.FirstDamaged = cmp.Or(l.file.FirstDamaged, l.lines+1)
	}
	if len(l.interrupted.text) > 0 {
		line = l.resumeCycle(line)
	}
	l.aggregator.detectToolHeading(line)
	for from := 0; ; {
		start := bytes.Index(line[from:], []byte("gc "))
		if start < 0 {
			l.passThrough(line)
			return
		}
		start += from
		var cycle Cycle
		s := scanner{text: line[start:min(len(line), start+maxCycleLength)]}
		if !s.opening(&cycle) {
			l.keepPossibleCycle(s.text, start)
			from = start + len("gc ")
			continue
		}
		l.dropInterrupted()
		l.passThrough(line[:start])
		if s.rest(&cycle) {
			l.add(&cycle)
			line, from = afterCycle(line[start+s.offset:]), 0
			continue
		}
		l.interrupted = fragment{append(l.interrupted.text, s.text[:trustedLength(s.text)]...), l.lines + 1, start, true}
		line, from = line[start+max(len(l.interrupted.text), len("gc ")):], 0
	}
}

// keepPossibleCycle keeps a "gc " that is probably ordinary text, in case the next lines show it to be an interrupted cycle.
func (l *Log) keepPossibleCycle(text []byte, indent int) {
	const enough = 32 // for a number and a date
	if !l.interrupted.opened {
		l.interrupted = fragment{append(l.interrupted.text[:0], text[:trustedLength(text[:min(len(text), enough)])]...), l.lines + 1, indent, false}
	}
}

// trustedLength returns how much of an interrupted cycle's text is the runtime's.
func trustedLength(text []byte) int {
	var cycle Cycle
	s := scanner{text: beforeDate(text)}
	s.opening(&cycle)
	s.rest(&cycle)
	return s.trusted
}

// afterCycle drops the line ending that belongs to a cycle.
func afterCycle(rest []byte) []byte { return bytes.TrimLeft(rest, "\r\n") }

// resumeCycle continues the interrupted cycle with line, if that fits, and returns the rest of the line.
func (l *Log) resumeCycle(line []byte) []byte {
	have := len(l.interrupted.text)
	for _, indent := range [...]int{0, l.interrupted.indent} {
		if indent >= len(line) || isDigit(l.interrupted.text[have-1]) && isDigit(line[indent]) {
			continue
		}
		var cycle Cycle
		s := scanner{text: append(l.interrupted.text, line[indent:min(len(line), indent+maxCycleLength-have)]...)}
		if s.opening(&cycle) && s.rest(&cycle) {
			l.interrupted = fragment{text: l.interrupted.text[:0]}
			l.add(&cycle)
			return afterCycle(line[indent+s.offset-have:])
		}
		// Digits alone may as well open a line of other output.
		if trusted := trustedLength(s.text); trusted > have && len(bytes.Trim(s.text[have:trusted], "0123456789.")) > 0 {
			l.interrupted.text, l.interrupted.opened = s.text[:trusted], true
			return line[indent+trusted-have:]
		}
	}
	if l.lines-l.interrupted.line >= maxInterruptingLines {
		l.dropInterrupted()
	}
	return line
}

func (l *Log) dropInterrupted() {
	if l.interrupted.opened {
		l.file.Damaged++
		l.file.FirstDamaged = cmp.Or(l.file.FirstDamaged, l.interrupted.line)
	}
	l.interrupted = fragment{text: l.interrupted.text[:0]}
}

func (l *Log) add(cycle *Cycle) {
	l.file.Cycles++
	l.aggregator.add(cycle)
}

func (l *Log) passThrough(text []byte) {
	if l.Other != nil && len(text) > 0 {
		_, _ = l.Other.Write(text) // the cycles are still wanted
	}
}
