package byterange

import (
	"net/http"
	"testing"
)

func FuzzRanges(f *testing.F) {
	for _, header := range []string{"bytes=0-0", "bytes=-5, 2-", "bytes=9-3", "bytes=0-9223372036854775807", "bytes=99999999999999999999-", "a=b"} {
		f.Add(header, uint32(10))
	}
	f.Fuzz(func(t *testing.T, header string, size uint32) {
		parts, status := Append(nil, []byte(header), int64(size))
		if status != http.StatusPartialContent {
			return
		}
		var total int64
		for _, p := range parts {
			total += p.Length
			if p.Offset < 0 || p.Length <= 0 || p.Offset+p.Length > int64(size) {
				t.Errorf("%q of %d bytes gives %+v", header, size, p)
			}
		}
		if len(parts) == 0 || len(parts) > maxRanges || total > int64(size) {
			t.Errorf("%q of %d bytes gives %d in %d parts", header, size, total, len(parts))
		}
	})
}
