package conn

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/h2"
)

// Limits on HTTP/2 peers. docs/http2.md explains each.
const (
	h2MaxStreams = 1024 // that one client may have open
	h2MaxInterim = 32   // responses before the final one

	// Output that a peer has left unread while it goes on sending. Bodies wait in their streams'
	// queues, so this is heads and acknowledgements.
	h2ClientBacklog = 8 << 20
	h2ServerBacklog = 64 << 20

	// Frames that carry no message: PING, SETTINGS, PRIORITY, empty DATA and unknown types.
	h2ControlBurst     = 1000
	h2ControlPerSecond = 100
	h2ControlPerFrame  = 4 // earned by each frame of a message that we send

	// Streams that a client wastes: those refused, malformed, or reset while young and unanswered.
	h2WasteBurst     = 4000
	h2WastePerSecond = 500
	h2WastePerReply  = 4
	h2YoungStream    = 50 * time.Millisecond

	// A header block that expands beyond anything that honest use of the table gives.
	h2BombFloor = 16 << 10
	h2BombRatio = 64
	h2BombCost  = 100 // against the control frames

	// Resets that we send to a server before moving to a new connection. Servers guard against rapid
	// resets too, the strictest common one at 200 in 30 s, and would end everybody's streams.
	h2CancelBurst     = 100
	h2CancelPerSecond = 3

	// h2SharedStreams bounds the streams on a connection to a server that sets no lower limit.
	h2SharedStreams = 256
	// h2Saturated is the unsent output at which a connection to a server takes no more streams.
	h2Saturated = 1 << 20
)

var (
	errH2Control = &h2.Error{Code: h2.EnhanceYourCalm, Reason: "too many frames carry no message"}
	errH2Waste   = &h2.Error{Code: h2.EnhanceYourCalm, Reason: "too many streams were reset or refused"}
	errH2Backlog = &h2.Error{Code: h2.EnhanceYourCalm, Reason: "the peer sends but does not read"}
)

// A tokenBucket is refilled both by time and by useful work. Its zero value is full.
type tokenBucket struct {
	spent  int64
	filled loop.Time
}

// spend takes n tokens, and reports whether the bucket had them.
func (b *tokenBucket) spend(n int64, now loop.Time, burst, perSecond int64) bool {
	each := time.Second / time.Duration(perSecond)
	tokens := now.Sub(b.filled) / each
	b.filled = b.filled.Add(tokens * each)
	b.spent = max(b.spent-int64(tokens), 0) + n
	return b.spent <= burst
}

func (b *tokenBucket) earn(n int64) { b.spent = max(b.spent-n, 0) }
