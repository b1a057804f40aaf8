package message

// originClaims are the headers in which proxies and CDNs tell a server where a request came from, and
// which URL it asked for. Common frameworks believe each of them.
var originClaims = newNameIndex(
	// The client's address.
	"Forwarded", "Forwarded-For", "X-Forwarded", "X-Forwarded-For", "X-Forwarded-By", "X-Original-Forwarded-For",
	"X-Original-For", "X-Real-IP", "X-Real-Port", "Client-IP", "X-Client-IP", "True-Client-IP", "X-True-Client-IP",
	"X-Cluster-Client-IP", "X-Originating-IP", "X-Remote-IP", "X-Remote-Addr", "Remote-Addr", "X-ProxyUser-IP",
	"Proxy-Client-IP", "WL-Proxy-Client-IP", "CF-Connecting-IP", "CF-Connecting-IPv6", "CF-Pseudo-IPv4",
	"Fastly-Client-IP", "Fly-Client-IP", "CloudFront-Viewer-Address", "X-Azure-ClientIP", "X-Azure-SocketIP",
	"X-Appengine-User-IP", "X-Appengine-Remote-Addr", "X-Envoy-External-Address", "X-Envoy-Internal",
	// The scheme.
	"X-Forwarded-Proto", "X-Forwarded-Protocol", "X-Forwarded-Scheme", "X-Forwarded-Ssl", "X-Original-Proto", "X-Scheme",
	"X-Url-Scheme", "Front-End-Https", "X-ARR-SSL", "WL-Proxy-SSL", "Fastly-SSL", "CF-Visitor", "CloudFront-Forwarded-Proto",
	// The host and port.
	"X-Forwarded-Host", "X-Forwarded-Server", "X-Forwarded-Port", "X-Original-Host", "X-Host", "X-HTTP-Host-Override",
	// The method and path.
	"X-Forwarded-Method", "X-Forwarded-Prefix", "X-Forwarded-Path", "X-Forwarded-Uri", "X-Forwarded-Url",
	"X-Script-Name", "Script-Name", "X-Envoy-Original-Path",
)

// ClaimsOrigin reports whether a field's name, in any spelling that is Alike, tells where a request
// came from or which URL it asked for.
func ClaimsOrigin(name []byte) bool { return originClaims.has(name) }

// OnlyFromProxies reports whether a field is one that only proxies set, so that from a client it is forged.
func OnlyFromProxies(name []byte) bool {
	const family = "X-Forwarded-"
	return ClaimsOrigin(name) || len(name) > len(family) && name[0]|0x20 == 'x' && Alike(name[:len(family)], family)
}

var overrideHeaders = newNameIndex("X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override")

// OverridesMethod reports whether frameworks read a field in place of the request's method.
func OverridesMethod(name []byte) bool { return overrideHeaders.has(name) }

// A nameIndex finds names that are Alike. Their first letter and length rule out nearly all others at once.
type nameIndex struct {
	names   [32][]string
	lengths [32]uint64 // a bit for each, modulo 64
}

func newNameIndex(names ...string) *nameIndex {
	x := new(nameIndex)
	for _, name := range names {
		letter := name[0] % 32
		x.names[letter] = append(x.names[letter], name)
		x.lengths[letter] |= 1 << (len(name) % 64)
	}
	return x
}

func (x *nameIndex) has(name []byte) bool {
	return len(name) > 0 && x.lengths[name[0]%32]&(1<<(uint(len(name))%64)) != 0 && x.search(name)
}

func (x *nameIndex) search(name []byte) bool {
	for _, candidate := range x.names[name[0]%32] {
		if Alike(name, candidate) {
			return true
		}
	}
	return false
}
