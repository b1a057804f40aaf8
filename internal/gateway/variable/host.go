package variable

import (
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
)

// A Host is the template of a host, with an optional port.
type Host struct {
	parts []part
	fixed bool
}

// NewHost compiles a host. rule is the table of its route alone.
func NewHost(text string, rule *route.Table) *Host {
	t := &Host{parts: compile(text, rule)}
	t.fixed = isFixed(t.parts)
	for i := range t.parts {
		p := &t.parts[i]
		switch {
		case p.kind == literal:
		case p.kind != param && (len(t.parts) == 1 || i == 0 && strings.HasPrefix(t.parts[1].text, ":")):
			// It is the whole host, which may be an address or have a port. Append checks that.
		case i == 0 || t.parts[i-1].kind == literal && strings.HasSuffix(t.parts[i-1].text, "."), p.kind == host:
			p.escaping = escaping{place: inDomain, decodes: p.kind == param}
		default: // with a dot, example.com{{param x}} could become another's domain
			p.escaping = escaping{place: inLabel, decodes: p.kind == param}
		}
	}
	return t
}

// Append fails if a value has what its place in the host cannot hold. There is no escaping in a host.
func (t *Host) Append(dst []byte, r Request) (longer []byte, ok bool) {
	start := len(dst)
	dst = expand(dst, t.parts, r)
	name := dst[start:]
	return dst, t.fixed || len(name) > 0 && name[0] != '.' && message.IsAuthority(name)
}
