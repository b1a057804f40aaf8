package accesslog

import (
	"bytes"
	"io"
	"io/fs"
)

// maxAtomicWrite is Linux's PIPE_BUF: the largest write to a pipe that no other writer's bytes can come between.
const maxAtomicWrite = 4096

// isPipe includes sockets, since that is what systemd gives a service as its stdout.
func isPipe(info fs.FileInfo) bool { return info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0 }

// A sharedPipe writes whole lines in small pieces, since another process writes to the same pipe during an upgrade.
type sharedPipe struct{ to io.Writer }

func (p sharedPipe) Write(lines []byte) (written int, err error) {
	for written < len(lines) && err == nil {
		var n int
		n, err = p.to.Write(firstPiece(lines[written:]))
		written += n
	}
	return written, err
}

// firstPiece returns as many lines as fit in an atomic write, and at least one.
func firstPiece(lines []byte) []byte {
	if len(lines) <= maxAtomicWrite {
		return lines
	}
	last := bytes.LastIndexByte(lines[:maxAtomicWrite], '\n')
	if last < 0 {
		last = bytes.IndexByte(lines, '\n')
	}
	if last < 0 {
		return lines
	}
	return lines[:last+1]
}
