package files

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/mediatype"
)

const (
	// maxHeld is the size of the largest file that is kept in memory. Of a larger one, a lookup reads sampleSize.
	maxHeld    = 256 << 10
	sampleSize = 4 << 10
	// maxTwinLag is how much older than its original a twin may be. A copy of a tree writes the two in any
	// order, and archives round their times.
	maxTwinLag = 2 * time.Second
	// maxAttempts is how often a file that changes under a reader is tried.
	maxAttempts = 3
	// readOnly never waits in open, as it would for a FIFO that has taken a file's place.
	readOnly = os.O_RDONLY | syscall.O_NONBLOCK
)

var errChanged = errors.New("the file changed while it was being read")

// A coding is a kind of precompressed twin.
type coding struct{ name, extension string }

// codings are in the order of preference.
var codings = [...]coding{{"br", ".br"}, {"zstd", ".zst"}, {"gzip", ".gz"}}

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
		if isStale(info, plain, former) {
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

// isStale reports whether a twin was made from an earlier original. If its time leaves that open, it is so
// once the original has been seen to change without it.
func isStale(twin fs.FileInfo, original *variant, former *file) bool {
	lag := original.info.ModTime().Sub(twin.ModTime())
	if lag <= 0 || lag > maxTwinLag || former == nil {
		return lag > maxTwinLag
	}
	wasStale := slices.ContainsFunc(former.staleTwins, func(stale fs.FileInfo) bool { return sameVersion(stale, twin) })
	wasServed := slices.ContainsFunc(former.twins, func(served *variant) bool { return sameVersion(served.info, twin) })
	return wasStale || wasServed && !bytes.Equal(former.plain.etag.Value, original.etag.Value)
}

func (t *tree) read(relative string, coding string, former *file) (v *variant, err error) {
	for range maxAttempts {
		v, err = t.readOnce(relative, coding, former.variantIn(coding))
		if !errors.Is(err, errChanged) {
			break
		}
	}
	return v, err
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
	start := buffer[:sampleSize]
	if v.isHeld() {
		start = buffer[:v.size]
	}
	if err := v.readAt(opened, start, 0); err != nil {
		return nil, err
	}
	if former != nil && sameVersion(former.info, info) && bytes.Equal(former.start, start) {
		v.start = former.start
		v.etag = former.etag
		return v, nil
	}
	v.start = bytes.Clone(start)
	v.etag = etag.With(v.makeTag())
	return v, nil
}

// makeTag hashes the bytes, so replicas agree, and builds that fix every file's time still get new tags.
// Where it has only a sample, the size and time stand in for the rest.
func (v *variant) makeTag() []byte {
	hash := sha256.New()
	hash.Write(v.start)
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
// before its bytes.
func (v *variant) verify(opened *os.File) error {
	info, err := statFile(opened)
	if err == nil && !sameVersion(v.info, info) {
		return errChanged
	}
	return err
}

// readAt fills p with bytes of this version.
func (v *variant) readAt(opened *os.File, p []byte, offset int64) error {
	_, err := opened.ReadAt(p, offset)
	switch {
	case errors.Is(err, io.EOF):
		return errChanged
	case err != nil:
		return err
	}
	return v.verify(opened)
}
