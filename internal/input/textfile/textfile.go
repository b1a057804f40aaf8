// Package textfile reads text as people save it: UTF-8, or UTF-8 or UTF-16 behind a byte order mark.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"iter"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader returns r's text as UTF-8. Input without a byte order mark passes unchanged.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Lines yields each line with its number, and without its LF, CRLF or CR.
func Lines(text []byte) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		rest := text
		for number := 1; len(rest) > 0; number++ {
			end := bytes.IndexAny(rest, "\r\n")
			if end < 0 {
				end = len(rest)
			}
			if !yield(number, string(rest[:end])) {
				return
			}
			rest = bytes.TrimPrefix(bytes.TrimPrefix(rest[end:], []byte("\r")), []byte("\n"))
		}
	}
}

// Read returns a file's text as UTF-8, and refuses more than limit bytes of it.
func Read(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var text bytes.Buffer
	if info, err := file.Stat(); err == nil {
		text.Grow(int(min(info.Size(), limit)) + 2*bytes.MinRead) // growing step by step would double the memory
	}
	tooLarge := fmt.Errorf("%s is larger than the limit of %d bytes", path, limit)
	if _, err := text.ReadFrom(&Limited{NewReader(file), int(limit), tooLarge}); err != nil {
		return nil, err
	}
	return text.Bytes(), nil
}
