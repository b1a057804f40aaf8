package hpack

import (
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

const staticCount = 61

// staticLines is RFC 7541 Appendix A.
const staticLines = ":authority|:method=GET|:method=POST|:path=/|:path=/index.html|:scheme=http|:scheme=https|" +
	":status=200|:status=204|:status=206|:status=304|:status=400|:status=404|:status=500|" +
	"accept-charset|accept-encoding=gzip, deflate|accept-language|accept-ranges|accept|" +
	"access-control-allow-origin|age|allow|authorization|cache-control|content-disposition|content-encoding|" +
	"content-language|content-length|content-location|content-range|content-type|cookie|date|etag|expect|" +
	"expires|from|host|if-match|if-modified-since|if-none-match|if-range|if-unmodified-since|last-modified|" +
	"link|location|max-forwards|proxy-authenticate|proxy-authorization|range|referer|refresh|retry-after|" +
	"server|set-cookie|strict-transport-security|transfer-encoding|user-agent|vary|via|www-authenticate"

// static is indexed from 1, as on the wire.
var static = func() (table [staticCount + 1]Field) {
	for i, line := range strings.Split(staticLines, "|") {
		name, value, _ := strings.Cut(line, "=")
		f := &table[i+1]
		f.Name, f.Value = slices.Clip([]byte(name)), slices.Clip([]byte(value))
		f.classifyName()
		f.checkValue()
	}
	return table
}()

// staticSlots finds the first index of a name by linear probing from its nameHash.
var staticSlots = func() (slots [256]uint8) {
	for i := 1; i <= staticCount; i++ {
		if string(static[i].Name) == string(static[i-1].Name) {
			continue
		}
		slot := nameHash(static[i].Name)
		for slots[slot] != 0 {
			slot++
		}
		slots[slot] = uint8(i)
	}
	return slots
}()

// nameHash is the same for every spelling of a name.
func nameHash(name []byte) uint8 {
	return uint8(len(name))*29 + (name[0]|0x20)*7 + (name[len(name)-1] | 0x20)
}

// staticName returns the index of a name, in any case, or 0.
func staticName(name []byte) int {
	for slot := nameHash(name); ; slot++ {
		if i := staticSlots[slot]; i == 0 || sameName(name, static[i].Name) {
			return int(i)
		}
	}
}

func sameName(a, b []byte) bool { return string(a) == string(b) || message.EqualFold(a, b) }
