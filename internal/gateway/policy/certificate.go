package policy

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

const (
	subjectHeader     = "X-Client-Subject"
	namesHeader       = "X-Client-Names"
	fingerprintHeader = "X-Client-Fingerprint"
)

// certificateHeaders are ours, and those in which other proxies say the same.
var certificateHeaders = []string{
	subjectHeader, namesHeader, fingerprintHeader, "Client-Cert", "Client-Cert-Chain", "X-Forwarded-Client-Cert",
}

// An identity is what a client's certificate says, worked out once for its connection.
type identity struct {
	names  []string // each as KIND:NAME
	fields []message.Field
	until  loop.Time
	bytes  int
}

func (id *identity) size() int { return id.bytes }

// identity is nil unless the listener verified a certificate that has not expired since.
func (p *RequestContext) identity() *identity {
	if p.peer.TLS == nil || len(p.peer.TLS.VerifiedChains) == 0 {
		return nil
	}
	leaf, known, now := p.peer.TLS.VerifiedChains[0][0], &p.local.identities, p.local.conns.Loop.Now()
	id, found := known.young[leaf]
	if !found {
		id, found = known.revive(leaf)
		if !found {
			id = newIdentity(leaf, now)
			known.put(leaf, id)
		}
	}
	if now > id.until {
		return nil
	}
	return id
}

func newIdentity(leaf *x509.Certificate, now loop.Time) *identity {
	const parsedSize = 4 // the cache keeps the certificate alive
	id := &identity{until: now.Add(max(time.Until(leaf.NotAfter), -time.Second)), bytes: parsedSize * len(leaf.Raw)}
	for _, name := range leaf.DNSNames {
		id.names = append(id.names, "DNS:"+strings.ToLower(name))
	}
	for _, uri := range leaf.URIs {
		id.names = append(id.names, "URI:"+uri.String())
	}
	for _, address := range leaf.EmailAddresses {
		id.names = append(id.names, "email:"+address)
	}
	var listed []string
	for _, name := range id.names {
		listed = append(listed, escapeBytes(name, "%%%02X", ", "))
	}
	digest := sha256.Sum256(leaf.Raw)
	id.fields = []message.Field{message.NewField(fingerprintHeader, hex.EncodeToString(digest[:]))}
	if subject := leaf.Subject.String(); subject != "" {
		if cut, spaced := strings.CutSuffix(subject, `\ `); spaced {
			subject = cut + `\20`
		}
		id.fields = append(id.fields, message.NewField(subjectHeader, escapeBytes(subject, `\%02X`, ""))) // RFC 4514 §2.4
	}
	if len(listed) > 0 {
		id.fields = append(id.fields, message.NewField(namesHeader, strings.Join(listed, ",")))
	}
	return id
}

// escapeBytes formats each byte that is not printable ASCII, or is among special.
func escapeBytes(text, format, special string) string {
	var escaped []byte
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || strings.IndexByte(special, c) >= 0 {
			escaped = fmt.Appendf(escaped, format, c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}

func tellIdentity(p *RequestContext) Verdict {
	if id := p.identity(); id != nil {
		p.head.Fields = append(p.head.Fields, id.fields...)
	}
	return Verdict{}
}

func certificateGuard(names []string) step {
	wanted, anyone := map[string]bool{}, slices.Contains(names, "*")
	for _, name := range names {
		switch {
		case strings.Contains(name, ":"):
			wanted["URI:"+name] = true
		case strings.Contains(name, "@"):
			wanted["email:"+name] = true
		default:
			wanted["DNS:"+strings.ToLower(name)] = true
		}
	}
	return func(p *RequestContext) Verdict {
		if id := p.identity(); id != nil && (anyone || slices.ContainsFunc(id.names, func(name string) bool { return wanted[name] })) {
			return Verdict{}
		}
		return Verdict{Cause: message.Forbidden, Err: errCertificate}
	}
}
