package proxyproto

import (
	"strings"
	"testing"
)

const (
	addresses4 = "\xc0\x00\x02\x01\x0a\x00\x00\x01\x13\x88\x01\xbb"
	noSource   = "invalid AddrPort"
)

var good = map[string]string{
	"PROXY TCP4 192.0.2.1 10.0.0.1 5000 443\r\n":                                               "192.0.2.1:5000",
	"PROXY TCP6 2001:db8::1 ::1 0 65535\r\n":                                                   "[2001:db8::1]:0",
	"PROXY TCP6 ::ffff:192.0.2.1 ::1 1 2\r\n":                                                  "192.0.2.1:1",
	"PROXY UNKNOWN\r\n":                                                                        noSource,
	"PROXY UNKNOWN " + strings.Repeat("x", 91) + "\r\n":                                        noSource,
	binaryStart + "\x21\x11\x00\x0c" + addresses4:                                              "192.0.2.1:5000",
	binaryStart + "\x21\x11\x00\x0f" + addresses4 + "\x04\x00\x00":                             "192.0.2.1:5000",
	binaryStart + "\x21\x21\x00\x24\x20\x01" + strings.Repeat("\x00", 30) + "\x00\x07\x00\x08": "[2001::]:7",
	binaryStart + "\x20\x11\x00\x0c" + addresses4:                                              noSource,
	binaryStart + "\x21\x00\x00\x00":                                                           noSource,
}

var bad = []string{
	"GET / HTTP/1.1\r\n", "\x16\x03\x01", "proxy UNKNOWN\r\n", "PROXY \r\n", "PROXY \n", "PROXY UNKNOWN\n", "PROXY UNKNOWN " + strings.Repeat("x", 92) + "\r\n",
	"PROXY TCP4 192.0.2.1 10.0.0.1 5000\r\n", "PROXY TCP4 192.0.2.1  10.0.0.1 1 2\r\n", "PROXY TCP4 ::1 ::1 1 2\r\n", "PROXY TCP6 1.2.3.4 ::1 1 2\r\n",
	"PROXY TCP4 192.0.2.01 10.0.0.1 1 2\r\n", "PROXY TCP4 1.2.3.4 1.2.3.4 01 2\r\n", "PROXY TCP4 1.2.3.4 1.2.3.4 1 65536\r\n",
	"PROXY TCP4 1.2.3.4 1.2.3.4 1 \r\n", "PROXY TCP6 fe80::1%a ::1 1 2\r\n", "PROXY UDP4 1.2.3.4 1.2.3.4 1 2\r\n",
	binaryStart + "\x11\x11\x00\x0c" + addresses4, binaryStart + "\x22\x11\x00\x0c" + addresses4, binaryStart + "\x21\x41\x00\x0c" + addresses4,
	binaryStart + "\x21\x21\x00\x0c" + addresses4, binaryStart + "\x21\x11\x00\x0b" + addresses4, binaryStart + "\x21\x11\xff\xff",
}

func TestParse(t *testing.T) {
	for header, want := range good {
		if source, size, err := Parse([]byte(header + "GET /\r\n")); source.String() != want || size != len(header) || err != nil {
			t.Errorf("%q: got %v, %d bytes, error %v", header, source, size, err)
		}
	}
	for _, header := range bad {
		if source, _, err := Parse([]byte(header)); err == nil {
			t.Errorf("%q: got %v", header, source)
		}
	}
}

// FuzzParse checks that the outcome does not depend on how the bytes are split.
func FuzzParse(f *testing.F) {
	for header := range good {
		f.Add([]byte(header + "rest"))
	}
	for _, header := range bad {
		f.Add([]byte(header))
	}
	f.Fuzz(func(t *testing.T, p []byte) {
		source, size, err := Parse(p)
		if size > min(len(p), maxSize) || size == 0 && err == nil && len(p) >= maxSize || source.IsValid() && size == 0 {
			t.Fatalf("got %v, %d bytes, error %v", source, size, err)
		}
		for n := range min(len(p), 300) {
			early, earlySize, earlyErr := Parse(p[:n:n])
			if earlyErr != nil && err == nil || earlySize != 0 && (earlySize != size || early != source) || earlySize == 0 && size > 0 && n >= size {
				t.Fatalf("%d bytes give %v, %d, %v, and all give %v, %d, %v", n, early, earlySize, earlyErr, source, size, err)
			}
		}
	})
}
