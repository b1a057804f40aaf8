package warmrun

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/fullbore-go/fullbore/internal/engine/pattern"
)

// newEncoder writes JSON that keeps a URL's & readable, and cannot steer a terminal.
func newEncoder(to io.Writer) *json.Encoder {
	encoder := json.NewEncoder(escaper{to})
	encoder.SetEscapeHTML(false)
	return encoder
}

// c1Controls are those that encoding/json leaves as they are.
var c1Controls = pattern.Lazy(`[\x{80}-\x{9f}]`)

// An escaper is given whole JSON values.
type escaper struct{ to io.Writer }

func (e escaper) Write(value []byte) (int, error) {
	escaped := value
	if bytes.IndexByte(value, 0xc2) >= 0 { // their first byte
		escaped = c1Controls().ReplaceAllFunc(value, func(c []byte) []byte { return fmt.Appendf(nil, `\u%04x`, c[1]) })
	}
	if _, err := e.to.Write(escaped); err != nil {
		return 0, err
	}
	return len(value), nil
}
