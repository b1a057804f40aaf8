package variable

// HeadersRead lists the request's headers whose values a text takes. That of a cookie is Cookie.
func HeadersRead(text string) (names []string) {
	for _, p := range parse(text) {
		if p.kind == header {
			names = append(names, p.text)
		}
		if p.kind == cookie {
			names = append(names, "Cookie")
		}
	}
	return names
}
