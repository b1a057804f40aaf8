package textfile

import (
	"bytes"
	"io"
)

// WithLF returns r's text with each CRLF or CR as LF. It holds nothing back, so a line from a pipe
// can be read as soon as it has ended.
func WithLF(r io.Reader) io.Reader { return &lfReader{from: r} }

type lfReader struct {
	from    io.Reader
	afterCR bool
}

func (r *lfReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	if !r.afterCR && bytes.IndexByte(p[:n], '\r') < 0 {
		return n, err
	}
	kept := p[:0]
	for _, c := range p[:n] {
		switch {
		case c == '\r':
			kept = append(kept, '\n')
		case c != '\n' || !r.afterCR:
			kept = append(kept, c)
		}
		r.afterCR = c == '\r'
	}
	return len(kept), err
}

// A Limited reader fails with Err after more than Left bytes, where io.LimitReader would seem to end.
type Limited struct {
	From io.Reader
	Left int
	Err  error
}

func (l *Limited) Read(p []byte) (int, error) {
	if l.Left < 0 {
		return 0, l.Err
	}
	n, err := l.From.Read(p[:min(len(p), l.Left+1)])
	l.Left -= n
	if l.Left < 0 {
		return n, l.Err
	}
	return n, err
}
