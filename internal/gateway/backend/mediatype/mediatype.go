// Package mediatype gives a file's Content-Type. Package mime would read the machine's own tables, and
// so answer differently from one replica to the next.
package mediatype

import (
	"path"
	"strings"
	"sync"
	"unicode/utf8"
)

// Binary is the type of a file whose extension is unknown. Browsers download it and never run it.
const Binary = "application/octet-stream"

// Of returns the type for a file's name. Text is declared as UTF-8 unless its first bytes show that it
// is not, since the header would overrule the charset that a page names for itself.
func Of(name string, start []byte) string {
	mediaType, known := byExtension()[strings.ToLower(strings.TrimPrefix(path.Ext(name), "."))]
	switch {
	case !known:
		return Binary
	case strings.HasPrefix(mediaType, "text/") && mediaType != "text/xml" && beginsAsUTF8(start):
		return mediaType + "; charset=utf-8"
	}
	return mediaType
}

// beginsAsUTF8 allows for a last character that is cut short.
func beginsAsUTF8(text []byte) bool {
	for cut := range min(utf8.UTFMax, len(text)+1) {
		whole, rest := text[:len(text)-cut], text[len(text)-cut:]
		if !utf8.FullRune(rest) && utf8.Valid(whole) {
			return true
		}
	}
	return false
}

var byExtension = sync.OnceValue(func() map[string]string {
	types := map[string]string{}
	for line := range strings.Lines(table) {
		mediaType, extensions, _ := strings.Cut(line, " ")
		for extension := range strings.FieldsSeq(extensions) {
			types[extension] = mediaType
		}
	}
	return types
})

const table = `text/html html htm shtml
text/css css
text/javascript js mjs cjs
text/plain txt text log
text/markdown md markdown
text/csv csv
text/tab-separated-values tsv
text/calendar ics
text/vcard vcf
text/vtt vtt
text/xml xml
application/json json map
application/ld+json jsonld
application/geo+json geojson
application/manifest+json webmanifest
application/x-ndjson ndjson jsonl
application/yaml yaml yml
application/toml toml
application/xhtml+xml xhtml
application/xslt+xml xsl xslt
application/atom+xml atom
application/rss+xml rss
application/wasm wasm
application/pdf pdf
application/rtf rtf
application/postscript ps eps
application/epub+zip epub
application/msword doc
application/vnd.ms-excel xls
application/vnd.ms-powerpoint ppt
application/vnd.openxmlformats-officedocument.wordprocessingml.document docx
application/vnd.openxmlformats-officedocument.spreadsheetml.sheet xlsx
application/vnd.openxmlformats-officedocument.presentationml.presentation pptx
application/vnd.oasis.opendocument.text odt
application/vnd.oasis.opendocument.spreadsheet ods
application/vnd.oasis.opendocument.presentation odp
application/vnd.google-earth.kml+xml kml
application/vnd.google-earth.kmz kmz
application/zip zip
application/gzip gz tgz
application/zstd zst
application/x-bzip2 bz2
application/x-xz xz
application/x-tar tar
application/x-7z-compressed 7z
application/vnd.rar rar
application/java-archive jar war
application/vnd.android.package-archive apk
application/vnd.debian.binary-package deb
application/x-x509-ca-cert crt der
application/pkix-crl crl
application/vnd.apple.mpegurl m3u8
application/dash+xml mpd
application/vnd.ms-fontobject eot
font/woff woff
font/woff2 woff2
font/ttf ttf
font/otf otf
font/collection ttc
image/png png
image/apng apng
image/jpeg jpg jpeg jfif
image/gif gif
image/webp webp
image/avif avif
image/jxl jxl
image/heic heic
image/svg+xml svg
image/x-icon ico cur
image/bmp bmp
image/tiff tif tiff
audio/mpeg mp3
audio/mp4 m4a
audio/aac aac
audio/ogg ogg oga opus
audio/flac flac
audio/wav wav
audio/webm weba
audio/midi mid midi
video/mp4 mp4 m4v
video/iso.segment m4s
video/webm webm
video/ogg ogv
video/quicktime mov
video/mpeg mpg mpeg
video/mp2t ts
video/x-matroska mkv
video/x-msvideo avi
video/3gpp 3gp
model/gltf+json gltf
model/gltf-binary glb
model/vnd.usdz+zip usdz
`
