package evidence

import (
	"bufio"
	"bytes"
	"io"

	"github.com/fullbore-go/fullbore/internal/input/textfile"
)

// maxLineLength is the length at which a line is cut into pieces.
const maxLineLength = 64 << 10

// eachLine visits the lines of text, whether LF, CRLF or CR ends them.
func eachLine(text io.Reader, visit func([]byte) error) error {
	lines := bufio.NewScanner(textfile.WithLF(text))
	lines.Buffer(make([]byte, maxLineLength), maxLineLength)
	lines.Split(scanLinesOrPieces)
	for lines.Scan() {
		if err := visit(withoutColour(lines.Bytes())); err != nil {
			return err
		}
	}
	return lines.Err()
}

// scanLinesOrPieces is bufio.ScanLines, except that an overlong line comes in pieces and does not end the scan.
func scanLinesOrPieces(data []byte, atEOF bool) (advance int, line []byte, err error) {
	return bufio.ScanLines(data, atEOF || len(data) >= maxLineLength)
}

// withoutColour drops the codes that a terminal's log keeps, as from stern or docker compose.
func withoutColour(line []byte) (plain []byte) {
	for {
		before, code, found := bytes.Cut(line, []byte("\x1b["))
		if !found && plain == nil {
			return line
		}
		plain = append(plain, before...)
		if !found {
			return plain
		}
		line = bytes.TrimPrefix(bytes.TrimLeft(code, "0123456789;"), []byte("m"))
	}
}
