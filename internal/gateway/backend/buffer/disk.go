package buffer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

const logEvery = 10 * time.Second

var (
	errNoRoom   = errors.New("the bodies would take more than request_buffer.max_disk")
	errNoSpace  = errors.New("the bodies would take more than half of the free space in request_buffer.dir")
	errDiskSlow = errors.New("timed out waiting for the disk")
	// errUnfinished is the result of a job until its work sets one, which after a panic it has not.
	errUnfinished = errors.New("the work on the file did not finish")
)

// A Disk is where a gateway's large bodies wait. All loops share it, and it outlasts reloads.
type Disk struct {
	log      *slog.Logger
	logLimit rate.Sometimes
	settings atomic.Pointer[config.RequestBuffer]
	used     atomic.Int64
}

// NewDisk makes a Disk, which needs Configure before it is used.
func NewDisk(log *slog.Logger) *Disk {
	return &Disk{log: log, logLimit: rate.Sometimes{Interval: logEvery}}
}

// Configure applies to the bodies that have no file yet.
func (d *Disk) Configure(settings config.RequestBuffer) { d.settings.Store(&settings) }

// Used is the number of bytes in the files.
func (d *Disk) Used() int64 { return d.used.Load() }

// mayHold reports whether a body of a declared length could fit, so that one which cannot is not asked for.
func (d *Disk) mayHold(length int64) bool {
	return length <= maxInMemory || length <= int64(d.settings.Load().MaxDisk)
}

// report logs why a body could not be kept, and returns what to tell its client.
func (d *Disk) report(err error) message.Fault {
	d.logLimit.Do(func() {
		d.log.Warn("a request's body could not be buffered; see request_buffer.dir and request_buffer.max_disk", "error", err)
	})
	fault := message.Fault{Cause: message.Internal, Err: record.Reason("buffering the request's body: " + err.Error())}
	switch {
	case errors.Is(err, errNoRoom), errors.Is(err, errNoSpace), errors.Is(err, errDiskSlow), errors.Is(err, syscall.ENOSPC):
		fault.Cause = message.Overloaded
	case loop.IsExhausted(err):
		fault.Cause = message.LocalLimit
	}
	return fault
}

// A tempFile is made by its first write. Its methods block.
type tempFile struct {
	disk     *Disk
	settings *config.RequestBuffer
	dir      string
	file     *os.File
	size     int64
}

func (d *Disk) newFile() *tempFile { return &tempFile{disk: d, settings: d.settings.Load()} }

// write appends p. It refuses as soon as the rest of a declared length cannot fit, but reserves none of that,
// or a client could take the whole allowance with a header.
func (f *tempFile) write(p []byte, declared int64) error {
	if f.file == nil {
		if err := f.create(); err != nil {
			return err
		}
	}
	free, err := freeSpace(f.dir)
	if err != nil {
		return fmt.Errorf("measuring the free space in %s: %w", f.dir, err)
	}
	n := int64(len(p))
	f.size += n
	used := f.disk.used.Add(n)
	rest := max(declared-f.size, 0)
	switch {
	case rest > int64(f.settings.MaxDisk)-used:
		return errNoRoom
	case used+rest > free-n-rest:
		return errNoSpace
	}
	_, err = f.file.Write(p)
	return err
}

func (f *tempFile) create() (err error) {
	f.dir = cmp.Or(f.settings.Dir, defaultDir())
	f.file, err = createUnnamed(f.dir)
	if failure, ok := errors.AsType[*fs.PathError](err); ok { // its path is a random name
		return fmt.Errorf("creating a file in %s: %w", f.dir, failure.Err)
	}
	return err
}

func (f *tempFile) read(p []byte, offset int64) error {
	_, err := f.file.ReadAt(p, offset)
	return err
}

func (f *tempFile) close() error {
	defer f.disk.used.Add(-f.size)
	if f.file == nil {
		return nil
	}
	return f.file.Close()
}
