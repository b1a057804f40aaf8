package files

import (
	"bytes"
	"crypto/sha256"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	// maxTwinLag is how much older than its original a twin may be without a doubt. A build writes the two in any
	// order, and archives round their times.
	maxTwinLag = 2 * time.Second
	// maxCompared is the size of the largest original that a doubtful twin is compared with.
	maxCompared = 16 << 20
)

// A coding is a kind of precompressed twin.
type coding struct {
	name, extension string
	decode          func(io.Reader) (io.ReadCloser, error) // nil if the gateway has no decoder
}

// codings are in the order of preference.
var codings = [...]coding{{"br", ".br", nil}, {"zstd", ".zst", decodeZstd}, {"gzip", ".gz", decodeGzip}}

func decodeGzip(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }

func decodeZstd(r io.Reader) (io.ReadCloser, error) {
	decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxCompared))
	if err != nil {
		return nil, err
	}
	return decoder.IOReadCloser(), nil
}

// isCurrent reports whether a twin was made from this original, which lies at relative. An older twin is in doubt
// if it is much older, or if the original has been seen to change without it. Its bytes then decide, since a slow
// copy of a tree also leaves the two far apart.
func (t *tree) isCurrent(twin fs.FileInfo, c coding, original *variant, relative string, former *file) bool {
	lag := original.info.ModTime().Sub(twin.ModTime())
	if lag <= 0 {
		return true
	}
	inDoubt := lag > maxTwinLag
	if former != nil {
		wasStale := slices.ContainsFunc(former.staleTwins, func(stale fs.FileInfo) bool { return sameVersion(stale, twin) })
		wasServed := slices.ContainsFunc(former.twins, func(served *variant) bool { return sameVersion(served.info, twin) })
		switch {
		case !wasStale && !wasServed:
		case bytes.Equal(former.plain.etag.Value, original.etag.Value):
			return wasServed
		default:
			inDoubt = true
		}
	}
	return !inDoubt || t.decodesTo(c, relative, original.size)
}

// decodesTo reports whether the twin of the file at relative holds the same bytes as that.
func (t *tree) decodesTo(c coding, relative string, size int64) bool {
	if c.decode == nil || size > maxCompared {
		return false
	}
	original, err := t.root.OpenFile(relative, readOnly, 0)
	if err != nil {
		return false
	}
	defer original.Close()
	twin, err := t.root.OpenFile(relative+c.extension, readOnly, 0)
	if err != nil {
		return false
	}
	defer twin.Close()
	decoded, err := c.decode(io.LimitReader(twin, 2*maxCompared))
	if err != nil {
		return false
	}
	defer decoded.Close()
	want, got := sha256.New(), sha256.New()
	_, originalErr := io.Copy(want, io.LimitReader(original, size+1))
	_, twinErr := io.Copy(got, io.LimitReader(decoded, size+1))
	return originalErr == nil && twinErr == nil && bytes.Equal(want.Sum(nil), got.Sum(nil))
}
