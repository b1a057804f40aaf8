package message

// connectionSchemes begin the names of the authentication schemes that log in a connection, not a
// request (RFC 4559 §6). "nego" covers Negotiate and Nego2.
var connectionSchemes = [...]string{"ntlm", "nego", "kerberos", "pku2u"}

// LogsInConnection reports whether a request has credentials after which a server may treat every
// request on that connection as the same user's.
func LogsInConnection(fields []Field) bool {
	for i := range fields {
		if fields[i].Kind == Authorization && hasConnectionScheme(fields[i].Value) {
			return true
		}
	}
	return false
}

func hasConnectionScheme(credentials []byte) bool {
	credentials = TrimSpace(credentials)
	for _, scheme := range connectionSchemes {
		if len(credentials) >= len(scheme) && EqualFold(credentials[:len(scheme)], scheme) {
			return true
		}
	}
	return false
}
