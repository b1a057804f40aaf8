package compress

import (
	"errors"
	"io"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

const (
	// maxEncoders bounds the responses that are being compressed in a process, since each may keep about
	// encoderSize. Further ones are sent as they are.
	maxEncoders = 256
	encoderSize = 1 << 20
	gzipLevel   = 4
	zstdWindow  = 128 << 10
)

var (
	encoders atomic.Int32
	// working holds a place for each batch that is being encoded.
	working = make(chan struct{}, runtime.GOMAXPROCS(0))

	errUnfinished = errors.New("the encoder did not finish")
)

// A coding is a content coding and its spare writers.
type coding struct {
	name      string
	field     message.Field
	newWriter func() (writer, error)
	spare     sync.Pool
}

type writer interface {
	io.WriteCloser
	Flush() error
	Reset(io.Writer)
}

func newCoding(name string, newWriter func() (writer, error)) *coding {
	return &coding{name: name, field: message.NewField("Content-Encoding", name), newWriter: newWriter}
}

var (
	gzipCoding = newCoding("gzip", func() (writer, error) { return gzip.NewWriterLevel(nil, gzipLevel) })
	zstdCoding = newCoding("zstd", func() (writer, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(zstdWindow),
			zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true), zstd.WithZeroFrames(true))
	})
)

// An encoder compresses one body, a batch at a time. It has a writer only from its first batch to its last.
type encoder struct {
	coding *coding
	writer writer
	out    []byte
	err    error
}

// newEncoder returns nil if there are too many. The others count against the headroom, since they may
// not have allocated their writers yet.
func newEncoder(c *coding, headroom int64) *encoder {
	count := encoders.Add(1)
	if int64(count) > min(maxEncoders, headroom/encoderSize) {
		encoders.Add(-1)
		return nil
	}
	return &encoder{coding: c}
}

func (e *encoder) Write(p []byte) (int, error) {
	e.out = append(e.out, p...)
	return len(p), nil
}

// encode appends to out all that a client needs to decode the batch.
func (e *encoder) encode(batch []byte, last bool) {
	working <- struct{}{}
	defer func() { <-working }()
	e.err = errUnfinished // what a panic leaves
	e.err = e.write(batch, last)
	if last {
		e.returnWriter()
	}
}

func (e *encoder) write(batch []byte, last bool) (err error) {
	if e.writer == nil {
		w, ok := e.coding.spare.Get().(writer)
		if !ok {
			w, err = e.coding.newWriter()
			if err != nil {
				return err
			}
		}
		w.Reset(e)
		e.writer = w
	}
	_, err = e.writer.Write(batch)
	if err != nil {
		return err
	}
	if last {
		return e.writer.Close()
	}
	return e.writer.Flush()
}

func (e *encoder) returnWriter() {
	if e.writer != nil && e.err == nil {
		e.coding.spare.Put(e.writer)
	}
	e.writer = nil
}

func (e *encoder) release() {
	e.returnWriter()
	encoders.Add(-1)
}
