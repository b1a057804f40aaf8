package h1

import (
	"bytes"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// noteKeepAlive reads the timeout of a response's Keep-Alive field, such as "timeout=5, max=100".
func noteKeepAlive(value []byte, h *message.Head) {
	const longest = 24 * 60 * 60 // seconds
	for parameter := range message.Members(value) {
		name, text, _ := bytes.Cut(parameter, []byte("="))
		if !message.EqualFold(message.TrimSpace(name), "timeout") {
			continue
		}
		text = bytes.TrimLeft(text, " \t\"")
		digits := len(text) - len(bytes.TrimLeft(text, "0123456789"))
		if seconds, ok := message.ParseDecimal(text[:digits]); ok {
			// Servers round down, so 0 stands for less than a second.
			timeout := max(time.Duration(min(seconds, longest))*time.Second, 10*time.Millisecond)
			if h.KeepAlive == 0 || timeout < h.KeepAlive { // an application and its web server may each send one
				h.KeepAlive = timeout
			}
		}
	}
}
