// Package layout reads the YAML file that describes the header of a framed protocol.
package layout

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	"github.com/fullbore-go/fullbore/internal/input/textfile"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

const maxSize = 1 << 20

// A layoutFile describes the header of a framed protocol.
type layoutFile struct {
	HeaderSize int           `key:"header_size"`
	ByteOrder  byteOrder     `key:"byte_order"`
	Magic      []magicField  `key:"magic"`
	Length     lengthField   `key:"length"`
	Command    plainField    `key:"command"`
	ID         idField       `key:"id"`
	Status     statusField   `key:"status"`
	Requests   layoutRequest `key:"requests"`
	Replies    layoutReplies `key:"replies"`
}

type plainField struct {
	Offset    int       `key:"offset"`
	Size      int       `key:"size"`
	ByteOrder byteOrder `key:"byte_order"`
}

type magicField struct {
	Offset    int       `key:"offset"`
	Size      int       `key:"size"`
	ByteOrder byteOrder `key:"byte_order"`
	Value     number    `key:"value"`
}

type lengthField struct {
	Offset    int       `key:"offset"`
	Size      int       `key:"size"`
	ByteOrder byteOrder `key:"byte_order"`
	Adjust    int       `key:"adjust,signed"`
}

type idField struct {
	Offset    int       `key:"offset"`
	Size      int       `key:"size"`
	ByteOrder byteOrder `key:"byte_order"`
	Digits    bool      `key:"digits"`
}

type statusField struct {
	Offset      int       `key:"offset"`
	Size        int       `key:"size"`
	ByteOrder   byteOrder `key:"byte_order"`
	RepliesOnly bool      `key:"replies_only"`
}

type layoutRequest struct {
	Submit number   `key:"submit"`
	Login  number   `key:"login"`
	Ping   number   `key:"ping"`
	Logout number   `key:"logout"`
	Known  []number `key:"known"`
}

type layoutReplies struct {
	Add   number        `key:"add"`
	Set   number        `key:"set"`
	Pairs []commandPair `key:"pairs"`
}

type commandPair struct {
	Request number `key:"request"`
	Reply   number `key:"reply"`
}

type byteOrder string

func (byteOrder) Choices() []string { return []string{"big", "little"} }

// A number is written in decimal, or in hexadecimal after 0x.
type number struct {
	value uint64
	given bool
}

func (n *number) UnmarshalText(text []byte) error {
	digits, base := strings.ToLower(string(text)), 10
	if hex, found := strings.CutPrefix(digits, "0x"); found {
		digits, base = hex, 16
	}
	value, err := strconv.ParseUint(digits, base, 64)
	if err != nil {
		return fmt.Errorf("%q is not a number such as 21 or 0x15", text)
	}
	*n = number{value, true}
	return nil
}

func (n number) optional() frame.Optional { return frame.Optional{Command: n.value, Exists: n.given} }

// Load reads a layout file, and names the line and column of each problem. No path means the default layout.
func Load(path string) (*frame.Layout, error) {
	if path == "" {
		return frame.Default, nil
	}
	text, err := textfile.Read(path, maxSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read the layout: %w", err)
	}
	return Parse(path, text)
}

// Parse is Load for UTF-8 text, which its errors call name.
func Parse(name string, text []byte) (*frame.Layout, error) {
	if len(text) > maxSize {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, maxSize>>20)
	}
	document := yamlfile.Document{Name: name, Text: text, LookupEnv: os.LookupEnv, Needs: "length: {offset: 0, size: 4} at least"}
	var f layoutFile
	r := yamlfile.Decode(document, &f)
	yamlfile.CheckValues(r, &f, yamlfile.Root)
	if r.Failed() {
		return nil, r.Err()
	}
	layout := f.layout()
	f.check(r, layout)
	if r.Failed() {
		return nil, r.Err()
	}
	return layout, nil
}

func (f *layoutFile) field(offset, size int, order byteOrder) frame.Field {
	return frame.Field{Offset: offset, Size: size, Little: size > 1 && cmp.Or(order, f.ByteOrder) == "little"}
}

func (f *layoutFile) layout() *frame.Layout {
	l := &frame.Layout{
		Length:   f.field(f.Length.Offset, f.Length.Size, f.Length.ByteOrder),
		Command:  f.field(f.Command.Offset, f.Command.Size, f.Command.ByteOrder),
		ID:       f.field(f.ID.Offset, f.ID.Size, f.ID.ByteOrder),
		Status:   f.field(f.Status.Offset, f.Status.Size, f.Status.ByteOrder),
		Adjust:   f.Length.Adjust,
		Digits:   f.ID.Digits,
		Submit:   f.Requests.Submit.value,
		Login:    f.Requests.Login.optional(),
		Ping:     f.Requests.Ping.optional(),
		Logout:   f.Requests.Logout.optional(),
		ReplyAdd: f.Replies.Add.value,
		ReplySet: f.Replies.Set.value,
		Pairs:    map[uint64]uint64{},
	}
	l.ID.Little = l.ID.Little && !l.Digits // text has no byte order
	end := max(l.Length.End(), l.Command.End(), l.ID.End())
	for _, m := range f.Magic {
		magic := frame.Constant{Field: f.field(m.Offset, m.Size, m.ByteOrder), Value: m.Value.value}
		l.Magic = append(l.Magic, magic)
		end = max(end, magic.End())
	}
	if !f.Status.RepliesOnly {
		end = max(end, l.Status.End())
	}
	l.RequestHeader = cmp.Or(f.HeaderSize, end)
	l.ReplyHeader = max(l.RequestHeader, l.Status.End())
	if f.Requests.Known != nil {
		l.Known = []uint64{}
	}
	for _, command := range f.Requests.Known {
		l.Known = append(l.Known, command.value)
	}
	for _, pair := range f.Replies.Pairs {
		l.Pairs[pair.Request.value] = pair.Reply.value
	}
	return l
}
