// Package pemfile reads certificates and keys from PEM files, and builds a client's TLS settings from them.
//
// It reports every damaged block. encoding/pem skips those, such as the two that meet where cat joined a
// file that lacks its last newline.
package pemfile

import (
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/fullbore-go/fullbore/internal/input/textfile"
)

// A Block is a PEM block, and the line on which it begins.
type Block struct {
	*pem.Block
	Line int
}

var (
	// boundary is a BEGIN or END line (RFC 7468 §2), wherever in a line it stands.
	boundary = regexp.MustCompile(`-----(BEGIN|END) ([^-\n]+)-----`)
	// damagedBoundary is what is left of one that was cut short, or whose dashes an editor replaced.
	damagedBoundary = regexp.MustCompile(`\p{Pd}(BEGIN|END)\b`)
	// notText finds DER or UTF-16 among UTF-8. U+2D2D is two dashes of ASCII, read as UTF-16.
	notText = regexp.MustCompile(`[\x00-\x08\x{2D2D}]`)
)

// Decode returns every block of UTF-8 text, or an error that names the line of the first bad one. Text
// between blocks is passed over, and so are lines that start with #.
func Decode(file []byte) ([]Block, error) {
	text := withoutComments(file)
	var blocks []Block
	line := 1
	for {
		gap, kind, label, rest := cutBoundary(text)
		if err := checkGap(gap, line); err != nil {
			return nil, err
		}
		if kind == "" {
			return blocks, nil
		}
		line += strings.Count(gap, "\n")
		if kind != "BEGIN" {
			return nil, fmt.Errorf("line %d: this END has no BEGIN; a PEM block is damaged or cut short", line)
		}
		body, kind, endLabel, rest := cutBoundary(rest)
		var block *pem.Block
		if kind == "END" {
			block, _ = pem.Decode(fmt.Appendf(nil, "-----BEGIN %s-----\n%s\n-----END %s-----\n", label, strings.TrimSpace(body), endLabel))
		}
		if block == nil {
			return nil, fmt.Errorf("line %d: the PEM block that begins here is damaged or cut short", line)
		}
		blocks = append(blocks, Block{block, line})
		line += strings.Count(body, "\n")
		text = rest
	}
}

// withoutComments keeps the number of each line, and ends each with LF.
func withoutComments(file []byte) string {
	var text strings.Builder
	text.Grow(len(file) + 1)
	for _, line := range textfile.Lines(file) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			text.WriteString(line)
		}
		text.WriteByte('\n')
	}
	return text.String()
}

// cutBoundary cuts text around its first boundary. kind is empty if it has none.
func cutBoundary(text string) (before, kind, label, after string) {
	at := boundary.FindStringSubmatchIndex(text)
	if at == nil {
		return text, "", "", ""
	}
	return text[:at[0]], text[at[2]:at[3]], text[at[4]:at[5]], text[at[1]:]
}

var (
	errNotText  = errors.New("this is not PEM text; convert DER with openssl x509 -inform der, and join only files that are saved as UTF-8")
	errBoundary = errors.New("a PEM block is damaged or cut short; its BEGIN and END lines need five plain dashes on each side")
)

// checkGap looks for a lost block in the text between two, which begins on the given line.
func checkGap(gap string, line int) error {
	at := notText.FindStringIndex(gap)
	err := errNotText
	if at == nil {
		at = damagedBoundary.FindStringIndex(gap)
		err = errBoundary
	}
	if at == nil {
		return nil
	}
	return fmt.Errorf("line %d: %w", line+strings.Count(gap[:at[0]], "\n"), err)
}
