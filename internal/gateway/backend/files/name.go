package files

import (
	"bytes"
	"encoding/hex"
	"strings"
)

// maxName is the length of the longest name that is looked up. It is that of a path on Linux.
const maxName = 4096

// A nameKind says whether a request's path can name a file that is served.
type nameKind uint8

const (
	goodName   nameKind = iota
	noName              // no file has such a name, though a page of an app may
	hiddenName          // a dotfile, or a way out of the root
)

// appendName decodes a path to a name such as /a/b, which keeps a final slash. An escaped slash and a
// backslash separate nothing for the router, so they may not for the disk either.
func appendName(dst, path []byte) ([]byte, nameKind) {
	if len(path) == 0 || path[0] != '/' {
		return dst, hiddenName
	}
	start, kind := len(dst), goodName
	for i := 0; i < len(path); i++ {
		c := path[i]
		switch {
		case c == '/' && len(dst) > start && dst[len(dst)-1] == '/':
			continue
		case c == '%':
			var decoded [1]byte
			n, _ := hex.Decode(decoded[:], path[i+1:min(i+3, len(path))]) // a stray % stands for itself
			if n == 1 {
				c = decoded[0]
				i += 2
			}
			if c == '/' || c == '\\' || c == 0 {
				kind = noName
			}
		case c == '\\', c == 0:
			kind = noName
		}
		dst = append(dst, c)
	}
	switch name := dst[start:]; {
	case hasDotfile(name):
		return dst, hiddenName
	case len(name) > maxName:
		return dst, noName
	}
	return dst, kind
}

var slash, slashDot = []byte("/"), []byte("/.")

// hasDotfile reports whether any segment of a name but .well-known (RFC 8615) starts with a dot.
func hasDotfile(name []byte) bool {
	for {
		_, rest, found := bytes.Cut(name, slashDot)
		if !found {
			return false
		}
		segment, _, _ := bytes.Cut(rest, slash)
		if string(segment) != "well-known" {
			return true
		}
		name = rest
	}
}

func pathOf(target []byte) []byte {
	path, _, _ := bytes.Cut(target, []byte{'?'})
	return path
}

// lastSegment includes the slash before it.
func lastSegment(path []byte) []byte { return path[max(bytes.LastIndexByte(path, '/'), 0):] }

// appendSlashed appends the target of a folder's redirect. It starts with one slash, since browsers read
// //a and /\a as another host.
func appendSlashed(dst, target []byte) []byte {
	path := pathOf(target)
	dst = append(dst, '/')
	for _, c := range bytes.TrimLeft(path, "/") {
		if c == '\\' {
			dst = append(dst, "%5C"...)
		} else {
			dst = append(dst, c)
		}
	}
	return append(append(dst, '/'), target[len(path):]...)
}

// split undoes the joining of a list of names with slashes.
func split(names string) []string {
	return strings.FieldsFunc(names, func(c rune) bool { return c == '/' })
}
