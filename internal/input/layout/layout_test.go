package layout

import (
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

const (
	withLength  = "length: {offset: 0, size: 2}\n"
	withCommand = withLength + "command: {offset: 2, size: 1}\n"
)

var badLayouts = map[string]string{
	"":                              "1:1: the file is empty; it needs length",
	"id: {offset: 0, size: 4}":      "1:1: a layout needs a length field",
	"lenght: {offset: 0, size: 4}":  `1:1: unknown key "lenght"; did you mean "length"?`,
	"length: {size: 4}":             "1:9: length needs an offset",
	"length: {offset: 0, size: 32}": "1:27: length needs a size of 1 to 8 bytes",
	"length: {offset: -1, size: 4}": "1:18: offset cannot be negative",

	"length: {offset: 9223372036854775807, size: 4}": "1:18: length lies beyond",
	"length: {offset: 0, size: 4, adjust: 5}":        "1:38: adjust is 5, more than the header's 4 bytes",
	"length: {offset: 0, size: 1, adjust: -255}":     "1:38: with an adjust of -255",

	withLength + "id: {offset: 1, size: 4}":                       "2:14: id overlaps length at byte 1",
	withLength + "byte_order: litle":                              `2:13: unknown byte_order "litle"; did you mean "little"?`,
	withLength + "header_size: 1":                                 "2:14: header_size is 1, but length needs 2 bytes",
	withLength + "magic: {offset: 2, size: 1}":                    "2:8: magic needs a value",
	withLength + "magic: {offset: 2, size: 1, value: 0xCAFE}":     "2:36: value: 0xcafe is too large",
	withLength + "magic: {offset: 2, size: 2, value: CAFE}":       `2:36: value: "CAFE" is not a number`,
	withLength + "requests: {submit: 1}":                          "2:11: requests needs a command field",
	withCommand:                                                   "1:1: a layout with a command field must name the usual request",
	withCommand + "requests: {submit: 1, login: 1}":               "3:30: login has the same command as submit",
	withCommand + "requests: {submit: 1}\nreplies: {set: 0x8000}": "4:16: set: 0x8000 is too large",

	withLength + "header_size: 4\nstatus: {offset: 2, size: 1, replies_only: true}": "3:44: a status that only replies have must follow",
}

func TestBadLayoutsNameThePlaceAndTheCause(t *testing.T) {
	for text, want := range badLayouts {
		if _, err := Parse("l.yaml", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), "l.yaml:"+want) {
			t.Errorf("%q gives %v, want %s", text, err, want)
		}
	}
}

func manualLayouts(t testing.TB) (texts []string) {
	for _, example := range regexp.MustCompile("(?s)```yaml\n(# [a-z]+\\.layout\\.yaml.*?)```").FindAllStringSubmatch(testenv.ReadFile(t, "../../../docs/frames.md"), -1) {
		texts = append(texts, example[1])
	}
	return texts
}

func TestManualLayoutsLoadHoweverTheyAreSaved(t *testing.T) {
	texts := manualLayouts(t)
	if len(texts) < 3 {
		t.Fatalf("the manual has %d layouts", len(texts))
	}
	for i, text := range texts {
		clean, err := Parse("l.yaml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		saved, err := Load(testenv.WriteFile(t, t.TempDir(), "l.yaml", "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")))
		if err != nil || !reflect.DeepEqual(saved, clean) {
			t.Errorf("with a BOM and CRLF, got %+v, %v", saved, err)
		}
		if ack := func(l *frame.Layout) string { return string(l.AppendReply(nil, 2, 7, 9, nil)) }; i == 0 && ack(clean) != ack(frame.Default) {
			t.Error("the first layout is not the default one")
		}
	}
}

// Whatever layout is accepted must read what it writes.
func FuzzLayout(f *testing.F) {
	for text := range badLayouts {
		f.Add(text)
	}
	for _, text := range manualLayouts(f) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		l, err := Parse("l.yaml", []byte(text))
		if err != nil {
			return
		}
		pending := frame.NewPending[bool](l)
		request, _ := l.ReadRequest(l.AppendRequest(nil, l.Submit, pending.Add(true), nil), frame.DefaultLimit)
		reply, _ := l.ReadResponse(l.AppendReply(nil, request.Command, request.ID, 0, nil), frame.DefaultLimit)
		if _, found := pending.Take(reply.ID); !found || request.Size != l.RequestHeader || reply.Size != l.ReplyHeader || !l.Answers(reply, l.Submit) {
			t.Fatalf("%+v is answered by %+v", request, reply)
		}
	})
}
