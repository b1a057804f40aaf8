package pemfile

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
)

func block(content string) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: bytes.Repeat([]byte(content), 60)}))
}

func utf16(ascii string) string {
	return "\xff\xfe" + strings.Join(strings.Split(ascii, ""), "\x00") + "\x00"
}

func TestJoinedFilesLoseNoBlock(t *testing.T) {
	a, b := block("a"), block("b")
	for name, text := range map[string]string{
		"plain":           a + b,
		"no last newline": strings.TrimSpace(a) + strings.TrimSpace(b),
		"BOM":             a + "\ufeff" + b,
		"both":            strings.TrimSpace(a) + "\ufeff" + b,
		"CRLF":            strings.ReplaceAll(a+b, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(a+b, "\n", "\r"),
		"indented":        "  " + strings.ReplaceAll(a+b, "\n", "\n  "),
		"on one line":     strings.ReplaceAll(a+b, "\n", " "),
		"text between":    "Bag Attributes\n  name: caf\xe9\n" + strings.TrimSpace(a) + "subject=b" + b + "\x1a",
		"commented out":   a + "#" + strings.ReplaceAll(block("c"), "\n", "\n#") + "\n" + b,
	} {
		blocks, err := Decode([]byte(text))
		if err != nil || len(blocks) != 2 || string(pem.EncodeToMemory(blocks[0].Block))+string(pem.EncodeToMemory(blocks[1].Block)) != a+b {
			t.Errorf("%s: got %d blocks, %v", name, len(blocks), err)
		}
	}
}

func TestLostBlockIsAnErrorWithItsLine(t *testing.T) {
	a, b := block("a"), block("b")
	for name, test := range map[string]struct{ text, want string }{
		"cut short":          {a + b[:50], "line 5: the PEM block"},
		"cut short, joined":  {a[:50] + b, "line 1: the PEM block"},
		"cut in its BEGIN":   {a + b[:14], "line 5: a PEM block"},
		"no BEGIN":           {a + b[30:], "line 7: this END"},
		"behind a comment":   {a + "# next" + b, "line 8: this END"},
		"bad base64":         {a + strings.Replace(b, "Ym", "Y*", 1), "line 5: the PEM block"},
		"other END":          {a + strings.Replace(b, "END CERTIFICATE", "END KEY", 1), "line 5: the PEM block"},
		"an editor's dashes": {a + strings.ReplaceAll(b, "-----", "—–"), "line 5: a PEM block"},
		"DER":                {a + "\x30\x82\x01\x02", "line 5: this is not PEM text"},
		"UTF-16 second":      {a + utf16(b), "line 5: this is not PEM text"},
		"UTF-16 first":       {a + "\u2d2d\u2d2d\u422d", "line 5: this is not PEM text"},
	} {
		if _, err := Decode([]byte(test.text)); !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s: got %v, want %s", name, err, test.want)
		}
	}
}

// Whatever stands before a sound block, that block is read or there is an error.
func FuzzDecode(f *testing.F) {
	f.Add(block("a"))
	f.Add("# x\r-----BEGIN A-----\nk: v\n\nYQ==\n-----END A-----")
	last := block("z")
	f.Fuzz(func(t *testing.T, before string) {
		blocks, err := Decode([]byte(before + last))
		if err == nil && (len(blocks) == 0 || string(pem.EncodeToMemory(blocks[len(blocks)-1].Block)) != last) {
			t.Errorf("the last block is lost among %d", len(blocks))
		}
	})
}
