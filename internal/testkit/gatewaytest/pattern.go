package gatewaytest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
)

// noise has a prime length, so that a buffer which is lost, repeated or moved shows.
var noise = sync.OnceValue(func() []byte {
	b := make([]byte, 1_000_003)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
})

// Pattern returns a body of any size that costs no memory. Bodies with different seeds differ.
func Pattern(seed int, size int64) io.Reader {
	return io.LimitReader(&pattern{at: seed * 7919 % len(noise())}, size)
}

type pattern struct{ at int }

func (p *pattern) Read(b []byte) (int, error) {
	n := copy(b, noise()[p.at:])
	p.at = (p.at + n) % len(noise())
	return n, nil
}

// CheckPattern reads r to its end, and returns how many bytes matched Pattern(seed, …) and what stopped it.
func CheckPattern(seed int, r io.Reader) (size int64, err error) {
	got, want, source := make([]byte, 64<<10), make([]byte, 64<<10), Pattern(seed, 1<<62)
	for err == nil {
		var n int
		n, err = r.Read(got)
		_, _ = io.ReadFull(source, want[:n])
		if !bytes.Equal(got[:n], want[:n]) {
			return size, fmt.Errorf("%w within %d bytes after offset %d", ErrWrongBytes, n, size)
		}
		size += int64(n)
	}
	if err == io.EOF { // only a bare EOF is an orderly end
		return size, nil
	}
	return size, err
}

// ErrWrongBytes is CheckPattern's error for a body that differs, as against one that was cut.
var ErrWrongBytes = errors.New("the body differs")
