package loop

import (
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const pipeSize = 1 << 20

type pipe struct {
	reader, writer int
	filled         int
}

func spliceable(s Socket) bool {
	_, ok := s.(*descriptor)
	return ok
}

// openPipe returns nil if the system gives no pipe large enough to beat copying.
func openPipe() *pipe {
	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_NONBLOCK|unix.O_CLOEXEC) != nil {
		return nil
	}
	p := &pipe{reader: ends[0], writer: ends[1]}
	for size := pipeSize; size >= readSize; size /= 4 {
		if _, err := unix.FcntlInt(uintptr(p.writer), unix.F_SETPIPE_SZ, size); err == nil {
			return p
		}
	}
	p.close()
	return nil
}

func (p *pipe) fill(from Socket, limit int64) (int, error) {
	moved, errno := splice(int(*from.(*descriptor)), p.writer, int(min(limit, pipeSize)))
	n, err := readResult("splice", moved, errno)
	p.filled += n
	return n, err
}

// fillFromFile waits for the disk, so unlike the other calls it tells the scheduler.
func (p *pipe) fillFromFile(from *os.File, offset, limit int64) (int, error) {
	raw, err := from.SyscallConn()
	if err != nil {
		return 0, err
	}
	var moved int
	var spliceErr error
	err = raw.Control(func(fd uintptr) {
		n, err := unix.Splice(int(fd), &offset, p.writer, nil, int(min(limit, pipeSize)), unix.SPLICE_F_NONBLOCK)
		moved = int(n)
		spliceErr = os.NewSyscallError("splice", err)
	})
	switch {
	case err != nil:
		return 0, err
	case spliceErr != nil:
		return 0, spliceErr
	case moved == 0:
		return 0, io.EOF
	}
	p.filled += moved
	return moved, nil
}

func (p *pipe) drain(to Socket) (int, error) {
	moved, errno := splice(p.reader, int(*to.(*descriptor)), p.filled)
	n, err := readResult("splice", moved, errno)
	p.filled -= n
	return n, err
}

func splice(from, to, limit int) (uintptr, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0, uintptr(limit), unix.SPLICE_F_MOVE|unix.SPLICE_F_NONBLOCK)
	return n, errno
}

func (p *pipe) close() {
	_ = unix.Close(p.reader)
	_ = unix.Close(p.writer)
}
