// Package message holds the form that a request or response has between protocols: its head, its
// fields, and the fault that cut it short.
package message

// A Field is one header or trailer line, spelled as it arrived.
type Field struct {
	Name, Value []byte
	Kind        Kind
	// Sensitive keeps the field out of every compression table on its way (RFC 7541 §7.1.3).
	Sensitive bool
}

// NewField builds a field from text, off the hot path.
func NewField(name, value string) Field {
	return Field{Name: []byte(name), Value: []byte(value), Kind: KindOf([]byte(name))}
}

// With returns a field of the same name and another value.
func (f Field) With(value []byte) Field {
	f.Value = value
	return f
}

// A Kind marks the field names that the engine acts on, so that a name is compared only once.
type Kind uint8

// The kinds of field. Those from Connection on concern one hop only (RFC 9110 §7.6.1).
const (
	Other Kind = iota
	Host
	ContentLength
	ContentType
	Cookie
	Expect
	MaxForwards
	Via
	Authorization
	Forwarded
	XForwardedFor
	XForwardedHost
	XForwardedProto
	GRPCStatus
	GRPCTimeout
	Connection
	KeepAlive
	ProxyConnection
	ProxyAuthenticate
	ProxyAuthorization
	HTTP2Settings
	TE
	TransferEncoding
	Upgrade
	kindCount
)

var kindNames = [kindCount]string{
	Host: "host", ContentLength: "content-length", ContentType: "content-type", Cookie: "cookie",
	Expect: "expect", MaxForwards: "max-forwards", Via: "via", Authorization: "authorization", Forwarded: "forwarded",
	XForwardedFor: "x-forwarded-for", XForwardedHost: "x-forwarded-host", XForwardedProto: "x-forwarded-proto",
	GRPCStatus: "grpc-status", GRPCTimeout: "grpc-timeout",
	Connection: "connection", KeepAlive: "keep-alive", ProxyConnection: "proxy-connection",
	ProxyAuthenticate: "proxy-authenticate", ProxyAuthorization: "proxy-authorization",
	HTTP2Settings: "http2-settings", TE: "te", TransferEncoding: "transfer-encoding", Upgrade: "upgrade",
}

// kindSlots finds the only kind that a name can be, from its length and its first and last letters.
var kindSlots = func() (slots [256]Kind) {
	for k := Other + 1; k < kindCount; k++ {
		slots[kindSlot([]byte(kindNames[k]))] = k
	}
	return slots
}()

func kindSlot(name []byte) uint8 {
	return uint8(len(name))*37 + (name[0]|0x20)*11 + (name[len(name)-1] | 0x20)
}

// KindOf classifies a field name, in any case.
func KindOf(name []byte) Kind {
	if len(name) == 0 {
		return Other
	}
	if k := kindSlots[kindSlot(name)]; EqualFold(name, kindNames[k]) {
		return k
	}
	return Other
}

// HopByHop reports whether a field of this kind ends at the next recipient.
func (k Kind) HopByHop() bool { return k >= Connection }

// AllowedInTrailer reports whether a field of this kind may be passed on after the body. Those that
// frame, route or vouch for a message may not, since some recipients merge trailers into the head
// (RFC 9110 §6.5.1).
func (k Kind) AllowedInTrailer() bool {
	return k == Other || k == GRPCStatus || k == Via || k == Authorization // gRPC metadata may have any of these names
}

// Find returns the first field of a kind, or nil.
func Find(fields []Field, kind Kind) *Field {
	for i := range fields {
		if fields[i].Kind == kind {
			return &fields[i]
		}
	}
	return nil
}

// Named returns the first field with a name, in any case, or nil.
func Named(fields []Field, name string) *Field {
	for i := range fields {
		if EqualFold(fields[i].Name, name) {
			return &fields[i]
		}
	}
	return nil
}
