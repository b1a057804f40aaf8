package evidence

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A header is the first line of a goroutine's stack.
type header struct {
	// prefix is what a log put before it.
	prefix string
	id     int64
	state  string
	waited time.Duration
	leaked bool
}

// headerPattern follows goroutineheader in the runtime's traceback.go. A label may hold any text. Go 1.26 prints
// labels inside the brackets, and Go 1.27 after them:
//
//	goroutine 7 gp=0xc000002380 m=nil [chan receive, 3 minutes labels:{"route": "x"}]:
//	goroutine 7 [chan receive, 3 minutes] {route: x}:
var headerPattern = regexp.MustCompile(`goroutine (\d+) (?:\w+=\w+ )*\[([\w .,()-]+?)(?: labels:\{.*\})?\](?: \{.*\})?:\s*$`)

// The two ends of a header, either of which may be all that is left of one that is damaged or is from a newer Go.
var (
	headerStart = regexp.MustCompile(`goroutine\W{0,2}\d`)
	headerEnd   = regexp.MustCompile(`\[[a-zA-Z].*\](?: \{.*\})?:\s*$`)
)

func parseHeader(line string) (header, bool) {
	at := strings.Index(line, "goroutine ")
	if at < 0 || !strings.Contains(line[at:], "[") {
		return header{}, false
	}
	match := headerPattern.FindStringSubmatch(line[at:])
	if match == nil {
		return header{}, false
	}
	id, err := strconv.ParseInt(match[1], 10, 64)
	state, remarks, _ := strings.Cut(match[2], ", ")
	count, _, _ := strings.Cut(remarks, " minutes")
	minutes, _ := strconv.ParseUint(count, 10, 24) // none is zero
	h := header{prefix: line[:len(line)-len(match[0])], id: id, waited: time.Duration(minutes) * time.Minute}
	h.state, h.leaked = strings.CutSuffix(strings.Replace(state, " (scan)", "", 1), " (leaked)")
	return h, err == nil
}

// withoutPrefix removes a log's prefix from a line of a stack. The header's prefix is only a guide: timestamps vary in
// length, and log.Print puts a prefix on the first line alone.
func withoutPrefix(line, headerPrefix string) string {
	tab := strings.LastIndexByte(line, '\t')
	rest, same := strings.CutPrefix(line, headerPrefix)
	switch {
	case tab >= 0 && strings.TrimSpace(line[tab:]) != "":
		return strings.TrimSpace(line[tab:])
	case same:
		return strings.TrimSpace(rest)
	case !strings.HasSuffix(headerPrefix, " ") && !strings.HasSuffix(headerPrefix, "\t"):
		return strings.TrimSpace(line[min(len(headerPrefix), len(line)):])
	}
	_, creator, isCreator := strings.Cut(line, "created by ")
	if isCreator {
		return "created by " + strings.TrimSpace(creator)
	}
	line = strings.TrimSpace(line)
	if arguments := strings.LastIndexByte(line, '('); arguments > 0 && strings.HasSuffix(line, ")") {
		return line[strings.LastIndexByte(line[:arguments], ' ')+1:] // a function's name has no space
	}
	for range strings.FieldsSeq(headerPrefix) {
		_, line, _ = strings.Cut(line, " ")
		line = strings.TrimSpace(line)
	}
	return line
}

// parseFileLine reads "/src/main.go:12 +0x1d".
func parseFileLine(text string) (file string, line int, ok bool) {
	text, _, _ = strings.Cut(text, " +0x")
	text, _, _ = strings.Cut(text, " fp=0x")
	text, _, _ = strings.Cut(text, " pc=0x")
	colon := strings.LastIndexByte(text, ':')
	line, err := strconv.Atoi(text[colon+1:])
	if colon <= 0 || err != nil {
		return "", 0, false
	}
	return text[:colon], line, true
}

// isElidedFrames reports whether the runtime prints a line in place of some frames.
func isElidedFrames(text string) bool {
	return strings.HasSuffix(text, "frames elided...") || strings.HasSuffix(text, "stack unavailable") || strings.HasPrefix(text, "non-Go function")
}
