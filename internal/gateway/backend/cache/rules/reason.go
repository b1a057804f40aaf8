package rules

// A Reason says why a response is not stored.
type Reason uint8

// The reasons. The cache itself finds those from TooLarge on.
const (
	Storable Reason = iota
	Method
	// UnusualRequest has a body, an upgrade, If-Match, or a header that overrides its method or URL.
	UnusualRequest
	RequestNoStore
	Status
	NoStore
	Private
	VaryStar
	Credentials
	Cookie
	SetCookie
	NoLifetime
	// Expired is stale as it arrives, and has no validator.
	Expired
	// Stream is a response that has no end to wait for, such as server-sent events.
	Stream

	TooLarge
	NoMemory
	Incomplete
	Purged

	// ReasonCount sizes tables that are indexed by Reason.
	ReasonCount
)

var reasonNames = [ReasonCount]string{
	Method:         "method",
	UnusualRequest: "unusual_request",
	RequestNoStore: "request_no_store",
	Status:         "status",
	NoStore:        "no_store",
	Private:        "private",
	VaryStar:       "vary_star",
	Credentials:    "credentials",
	Cookie:         "cookie",
	SetCookie:      "set_cookie",
	NoLifetime:     "no_lifetime",
	Expired:        "expired",
	Stream:         "stream",
	TooLarge:       "too_large",
	NoMemory:       "no_memory",
	Incomplete:     "incomplete",
	Purged:         "purged",
}

// String is the reason's token in Cache-Status, metrics and the access log. That of Storable is empty.
func (r Reason) String() string { return reasonNames[r] }
