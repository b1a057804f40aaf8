package variable

// HeadersRead lists the request's headers whose values a text takes. That of a cookie is Cookie, and that of the
// client's address is X-Forwarded-For.
func HeadersRead(text string) (names []string) {
	for _, p := range parse(text) {
		switch p.kind {
		case header:
			names = append(names, p.text)
		case cookie:
			names = append(names, "Cookie")
		case clientIP:
			names = append(names, "X-Forwarded-For")
		default:
		}
	}
	return names
}
