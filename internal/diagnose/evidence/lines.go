package evidence

import (
	"bufio"
	"bytes"
	"io"
)

// eachLine visits the lines of text, whatever ends them. One that is very long comes in pieces.
func eachLine(text io.Reader, visit func([]byte) error) error {
	const longest = 64 << 10
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, longest), longest)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		line, _, ended := bytes.Cut(data, []byte("\n"))
		if !ended && !atEOF && len(data) < longest || len(data) == 0 {
			return 0, nil, nil
		}
		return min(len(line)+1, len(data)), line, nil
	})
	for lines.Scan() {
		for line := range bytes.SplitSeq(bytes.TrimSuffix(lines.Bytes(), []byte("\r")), []byte("\r")) {
			if err := visit(withoutColour(line)); err != nil {
				return err
			}
		}
	}
	return lines.Err()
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
