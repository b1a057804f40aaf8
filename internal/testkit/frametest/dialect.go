// Package frametest has peers for tests of framed TCP. Each dialect is written out by hand from its
// description and shares nothing with the codec, so that the two cannot agree on a mistake.
package frametest

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

// A Message is a request or a reply.
type Message struct {
	Command, ID, Status uint32
	Payload             string
}

// A Dialect is one protocol.
type Dialect struct {
	Name string
	// Layout is the text of its layout file, and empty for the default one.
	Layout        string
	Submit, Login uint32
	// Ordered says that there are no ids: they read as 0.
	Ordered bool
	// Payloads says that replies may have them.
	Payloads bool
	ReplyTo  func(command uint32) uint32
	Encode   func(m Message) []byte
	Decode   func(r io.Reader) (Message, error)
}

// All has the default dialect, and then the others.
var All = []*Dialect{Default, SMPP, Little, Ordered}

// LayoutFile writes the layout to a file and returns its path, which is empty for the default one.
func (d *Dialect) LayoutFile(t testing.TB) string {
	t.Helper()
	if d.Layout == "" {
		return ""
	}
	path := filepath.Join(t.TempDir(), d.Name+".yaml")
	if err := os.WriteFile(path, []byte(d.Layout), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

var big, little = binary.BigEndian, binary.LittleEndian

// readFrame reads a header, and then as many bytes as rest makes of it.
func readFrame(r io.Reader, size int, rest func(header []byte) int) (header []byte, body string, err error) {
	header = make([]byte, size)
	if _, err := io.ReadFull(r, header); err != nil {
		return header, "", err
	}
	n := rest(header)
	if n < 0 || n > 8<<20 {
		return header, "", fmt.Errorf("bad header % x", header)
	}
	p := make([]byte, n)
	_, err = io.ReadFull(r, p)
	return header, string(p), err
}

// Default is Conn and Submit, with ids of eight digits.
var Default = &Dialect{
	Name: "default", Submit: 2, Login: 1,
	ReplyTo: func(command uint32) uint32 { return map[uint32]uint32{1: 0x80, 2: 0x81}[command] },
	Encode: func(m Message) []byte {
		if m.Command >= 0x80 {
			m.Payload = string([]byte{byte(m.Status)})
		}
		b := append(big.AppendUint32(nil, uint32(13+len(m.Payload))), byte(m.Command))
		return fmt.Appendf(b, "%08d%s", m.ID, m.Payload)
	},
	Decode: func(r io.Reader) (Message, error) {
		h, body, err := readFrame(r, 13, func(h []byte) int { return int(big.Uint32(h)) - 13 })
		if err != nil {
			return Message{}, err
		}
		id, err := strconv.ParseUint(string(h[5:]), 10, 32)
		m := Message{Command: uint32(h[4]), ID: uint32(id), Payload: body}
		if m.Command >= 0x80 {
			if len(body) != 1 {
				return m, fmt.Errorf("an acknowledgement has %d bytes of result", len(body))
			}
			m.Status, m.Payload = uint32(body[0]), ""
		}
		return m, err
	},
}

// SMPP is the header of SMPP 3.4, with submit_sm and bind_transmitter.
var SMPP = &Dialect{
	Name: "smpp", Submit: 4, Login: 2, Payloads: true,
	Layout: `
length:  {offset: 0, size: 4}
command: {offset: 4, size: 4}
status:  {offset: 8, size: 4}
id:      {offset: 12, size: 4}
requests: {submit: 0x04, login: 0x02, ping: 0x15, logout: 0x06, known: [0x03, 0x07, 0x08, 0x21, 0x103]}
replies:  {set: 0x80000000}
`,
	ReplyTo: func(command uint32) uint32 { return command | 1<<31 },
	Encode: func(m Message) (b []byte) {
		for _, word := range []uint32{uint32(16 + len(m.Payload)), m.Command, m.Status, m.ID} {
			b = big.AppendUint32(b, word)
		}
		return append(b, m.Payload...)
	},
	Decode: func(r io.Reader) (Message, error) {
		h, body, err := readFrame(r, 16, func(h []byte) int { return int(big.Uint32(h)) - 16 })
		return Message{Command: big.Uint32(h[4:]), Status: big.Uint32(h[8:]), ID: big.Uint32(h[12:]), Payload: body}, err
	},
}

// Little has a magic number, ids of two bytes, and last a length that counts only the body.
var Little = &Dialect{
	Name: "little", Submit: 0x10, Login: 0x20, Payloads: true,
	Layout: `
byte_order: little
magic:   {offset: 0, size: 2, value: 0xCAFE}
command: {offset: 2, size: 1}
status:  {offset: 3, size: 1}
id:      {offset: 4, size: 2}
length:  {offset: 6, size: 4, adjust: 10}
requests: {submit: 0x10, login: 0x20, known: []}
replies:  {add: 1}
`,
	ReplyTo: func(command uint32) uint32 { return command + 1 },
	Encode: func(m Message) []byte {
		b := little.AppendUint16([]byte{0xFE, 0xCA, byte(m.Command), byte(m.Status)}, uint16(m.ID))
		return append(little.AppendUint32(b, uint32(len(m.Payload))), m.Payload...)
	},
	Decode: func(r io.Reader) (Message, error) {
		h, body, err := readFrame(r, 10, func(h []byte) int {
			if h[0] != 0xFE || h[1] != 0xCA {
				return -1
			}
			return int(little.Uint32(h[6:]))
		})
		return Message{Command: uint32(h[2]), Status: uint32(h[3]), ID: uint32(little.Uint16(h[4:])), Payload: body}, err
	},
}

// Ordered has no id, and a length that counts what follows it.
var Ordered = &Dialect{
	Name: "ordered", Submit: 'S', Login: 'L', Payloads: true, Ordered: true,
	Layout: `
length:  {offset: 0, size: 3, adjust: 3}
command: {offset: 3, size: 1}
status:  {offset: 4, size: 1}
requests: {submit: 0x53, login: 0x4C}
replies:
  pairs: [{request: 0x53, reply: 0x73}, {request: 0x4C, reply: 0x6C}]
`,
	ReplyTo: func(command uint32) uint32 { return command - 'A' + 'a' },
	Encode: func(m Message) []byte {
		b := big.AppendUint32(nil, uint32(2+len(m.Payload)))[1:]
		return append(append(b, byte(m.Command), byte(m.Status)), m.Payload...)
	},
	Decode: func(r io.Reader) (Message, error) {
		h, body, err := readFrame(r, 5, func(h []byte) int { return int(big.Uint32(h)>>8) - 2 })
		return Message{Command: uint32(h[3]), Status: uint32(h[4]), Payload: body}, err
	},
}
