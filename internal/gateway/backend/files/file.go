package files

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/mediatype"
)

const (
	// maxHeld is the size of the largest file that is kept in memory. Of a larger one, a lookup reads
	// sampleSize bytes at each end.
	maxHeld    = 256 << 10
	sampleSize = 4 << 10
	// maxAttempts is how often a file that changes under a reader is tried.
	maxAttempts = 3
	// writeWait is the time that a writer gets to go on, where a file looks as if it had been caught between two steps.
	writeWait = 50 * time.Millisecond
	// readOnly never waits in open, as it would for a FIFO that has taken a file's place.
	readOnly = os.O_RDONLY | syscall.O_NONBLOCK
)

var errChanged = errors.New("the file changed while it was being read")

// A file is what answers a name.
type file struct {
	name        string // as it was found, before symlinks
	plain       *variant
	twins       []*variant
	staleTwins  []fs.FileInfo
	contentType message.Field
	isIndex     bool
	aliases     []alias
}

// A variant is a file or one of its twins, as it was at one moment.
type variant struct {
	coding   string // empty for the original
	encoding message.Field
	path     string
	info     fs.FileInfo
	size     int64
	start    []byte // all its bytes if it is held, or else a sample
	end      []byte // a sample, unless it is held

	etag message.Field
	// modified is zero, and lastModified has no value, if the file's time says nothing.
	modified     time.Time
	lastModified message.Field
}

func (v *variant) isHeld() bool { return v.size <= maxHeld }

// variantIn returns nil if there is none in that coding. f may be nil.
func (f *file) variantIn(coding string) *variant {
	if f == nil {
		return nil
	}
	if coding == "" {
		return f.plain
	}
	for _, twin := range f.twins {
		if twin.coding == coding {
			return twin
		}
	}
	return nil
}

// load reads the file at p, and the twins beside it. A twin that cannot be read is left out.
func (t *tree) load(name string, p place, former *file) (*file, error) {
	plain, err := t.read(p.relative, "", former)
	if err != nil {
		return nil, err
	}
	f := &file{name: name, plain: plain, contentType: contentType.With([]byte(mediatype.Of(name, plain.start)))}
	for _, c := range codings {
		info, err := os.Lstat(plain.path + c.extension)
		if err != nil || !info.Mode().IsRegular() { // a symlink could lead to a guarded file
			continue
		}
		if !t.isCurrent(info, c, plain, p.relative, former) {
			f.staleTwins = append(f.staleTwins, info)
			continue
		}
		twin, err := t.read(p.relative+c.extension, c.name, former)
		if err == nil {
			twin.setModified(plain.info.ModTime())
			f.twins = append(f.twins, twin)
		}
	}
	plain.setModified(plain.info.ModTime())
	return f, nil
}

func (t *tree) read(relative string, coding string, former *file) (*variant, error) {
	before := former.variantIn(coding)
	for attempt := 1; ; attempt++ {
		v, err := t.readOnce(relative, coding, before)
		switch {
		case attempt == maxAttempts:
			return v, err
		case errors.Is(err, errChanged):
		case err == nil && v.wasJustEmptied(before):
			time.Sleep(writeWait)
		default:
			return v, err
		}
	}
}

// wasJustEmptied reports whether a file may be between the truncation and the write with which cp and editors
// replace its bytes. Truncating sets the size before the time. former may be nil.
func (v *variant) wasJustEmptied(former *variant) bool {
	return v.size == 0 && (former != nil && former.size > 0 || time.Since(v.info.ModTime()).Abs() < maxAttempts*writeWait)
}

var readBuffers = sync.Pool{New: func() any { return new([maxHeld]byte) }}

// readOnce reads even a file whose size and time are as before, since a copy can preserve both.
func (t *tree) readOnce(relative string, coding string, former *variant) (*variant, error) {
	opened, err := t.root.OpenFile(relative, readOnly, 0)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	info, err := statFile(opened)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fs.ErrNotExist
	}
	v := &variant{
		coding: coding, encoding: contentEncoding.With([]byte(coding)),
		path: filepath.Join(t.path, relative), info: info, size: info.Size(),
	}
	buffer, _ := readBuffers.Get().(*[maxHeld]byte)
	defer readBuffers.Put(buffer)
	v.start, v.end, err = v.readEnds(opened, buffer)
	if err == nil {
		err = v.verify(opened)
	}
	if err != nil {
		return nil, err
	}
	if former != nil && sameVersion(former.info, info) && former.hasEnds(v.start, v.end) {
		v.start = former.start
		v.end = former.end
		v.etag = former.etag
		return v, nil
	}
	v.start = bytes.Clone(v.start)
	v.end = bytes.Clone(v.end)
	v.etag = etag.With(v.makeTag())
	return v, nil
}

// readEnds reads what the file now has in the places of v.start and v.end.
func (v *variant) readEnds(opened *os.File, buffer *[maxHeld]byte) (start, end []byte, err error) {
	if v.isHeld() {
		start = buffer[:v.size]
		return start, nil, readFull(opened, start, 0)
	}
	start, end = buffer[:sampleSize], buffer[sampleSize:2*sampleSize]
	return start, end, cmp.Or(readFull(opened, start, 0), readFull(opened, end, v.size-sampleSize))
}

func (v *variant) hasEnds(start, end []byte) bool {
	return bytes.Equal(v.start, start) && bytes.Equal(v.end, end)
}

// makeTag hashes the bytes, so replicas agree, and builds that fix every file's time still get new tags.
// Where it has only samples, the size and time stand in for the rest.
func (v *variant) makeTag() []byte {
	hash := sha256.New()
	hash.Write(v.start)
	hash.Write(v.end)
	hash.Write([]byte(v.coding))
	if !v.isHeld() {
		fmt.Fprintf(hash, " %d %d", v.size, v.info.ModTime().UnixNano())
	}
	return fmt.Appendf(nil, `"%x"`, hash.Sum(nil)[:10])
}

// setModified never names a time in the future (RFC 9110 §8.8.2.1), nor the first seconds of 1970, which
// reproducible builds give to every file.
func (v *variant) setModified(t time.Time) {
	if t.Unix() <= 1 {
		return
	}
	v.modified = time.Unix(min(t.Unix(), time.Now().Unix()), 0).UTC()
	v.lastModified = lastModified.With(v.modified.AppendFormat(nil, http.TimeFormat))
}

// statFile follows every open and read, so a test replaces it to make the disk slow.
var statFile = (*os.File).Stat

func sameVersion(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// open opens a variant again. Its path may lead anywhere by now, so only the very same file is accepted.
func (v *variant) open() (*os.File, error) {
	opened, err := os.OpenFile(v.path, readOnly, 0)
	if err != nil {
		if unlessMissing(err) == nil {
			return nil, errChanged
		}
		return nil, err
	}
	if err := v.verify(opened); err != nil {
		_ = opened.Close() // it was only read
		return nil, err
	}
	return opened, nil
}

// verify reports whether what has been read so far is of this version. A write changes a file's time
// before its bytes. A file that has grown, and has the same bytes at both former ends, is taken to have been
// appended to, as a log is.
func (v *variant) verify(opened *os.File) error {
	info, err := statFile(opened)
	if err != nil || sameVersion(v.info, info) {
		return err
	}
	if !os.SameFile(v.info, info) {
		return errChanged
	}
	if info.Size() == v.size { // an append sets the time before the size
		time.Sleep(writeWait)
		info, err = statFile(opened)
		if err != nil {
			return err
		}
	}
	if info.Size() <= v.size || v.size == 0 { // an empty file that grows is more likely being rewritten
		return errChanged
	}
	buffer, _ := readBuffers.Get().(*[maxHeld]byte)
	defer readBuffers.Put(buffer)
	start, end, err := v.readEnds(opened, buffer)
	if err == nil && !v.hasEnds(start, end) {
		return errChanged
	}
	return err
}

// readAt fills p with bytes of this version.
func (v *variant) readAt(opened *os.File, p []byte, offset int64) error {
	if err := readFull(opened, p, offset); err != nil {
		return err
	}
	return v.verify(opened)
}

func readFull(opened *os.File, p []byte, offset int64) error {
	_, err := opened.ReadAt(p, offset)
	if errors.Is(err, io.EOF) {
		return errChanged
	}
	return err
}
