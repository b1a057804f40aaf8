package message

// A Fault says why an exchange was cut short. It alone decides the status that the client sees, the
// label in the metrics, and whether the request may be sent again.
type Fault struct {
	Cause Cause
	// Unprocessed is set when the server provably did not act on the request.
	Unprocessed bool
	// StreamCode is the HTTP/2 error code behind a StreamReset, so that it can be passed on.
	StreamCode uint32
	// Err is the detail, for people. It may be nil.
	Err error
}

func (f Fault) Error() string {
	if f.Err == nil {
		return f.Cause.String()
	}
	return f.Cause.String() + ": " + f.Err.Error()
}

func (f Fault) Unwrap() error { return f.Err }

// GRPCCode is the status that a gRPC caller ends with. That of a reset goes by its code, as gRPC over HTTP/2 lays down.
func (f Fault) GRPCCode() GRPCCode {
	const refusedStream, cancel, enhanceYourCalm, inadequateSecurity = 0x7, 0x8, 0xb, 0xc
	if f.Cause == StreamReset {
		switch f.StreamCode {
		case refusedStream:
			return GRPCUnavailable
		case cancel:
			return GRPCCanceled
		case enhanceYourCalm:
			return GRPCResourceExhausted
		case inadequateSecurity:
			return GRPCPermissionDenied
		}
	}
	return f.Cause.GRPCCode()
}

// A Cause is one kind of fault.
type Cause uint8

// The causes, by the side at fault: nobody, the client, the gateway, the server.
const (
	// Finished is no failure: the response is whole, and the rest of the request is not wanted.
	Finished Cause = iota

	ClientGone
	ClientStalled
	ClientHandshake
	ClientFlood
	BadProxyHeader
	BadRequest
	HeadTooLarge
	NotImplemented
	BadVersion
	NoRoute
	DeadlineExceeded
	Unauthenticated
	Forbidden
	RateLimited
	BodyTooLarge

	Internal
	LocalLimit
	Undecided
	Overloaded
	Loop
	// HandlerAborted is a panic in an http.Handler, which gets no response, as under net/http.
	HandlerAborted

	NoServer
	DNSFailure
	ConnectRefused
	ConnectFailed
	ConnectTimeout
	BadCertificate
	TLSFailure
	ConnectionLost
	StreamReset
	BadResponse
	ResponseHeadTooLarge
	ResponseIncomplete
	ResponseTimeout
	IdleTimeout

	// CauseCount sizes tables that are indexed by Cause.
	CauseCount
)

var causes = [CauseCount]struct {
	label       string
	status      int
	proxyStatus string // RFC 9209 §2.3
	grpcCode    GRPCCode
}{
	Finished:             {"finished", 200, "", GRPCOK},
	ClientGone:           {"client_gone", 499, "http_request_error", GRPCCanceled},
	ClientStalled:        {"client_timeout", 408, "http_request_error", GRPCDeadlineExceeded},
	ClientHandshake:      {"client_tls_error", 400, "http_request_error", GRPCUnavailable},
	ClientFlood:          {"client_flood", 429, "http_request_error", GRPCResourceExhausted},
	BadProxyHeader:       {"bad_proxy_header", 400, "http_request_error", GRPCUnavailable},
	BadRequest:           {"bad_request", 400, "http_request_error", GRPCInternal},
	HeadTooLarge:         {"head_too_large", 431, "http_request_error", GRPCResourceExhausted},
	NotImplemented:       {"not_implemented", 501, "http_request_error", GRPCUnimplemented},
	BadVersion:           {"bad_version", 505, "http_request_error", GRPCInternal},
	NoRoute:              {"no_route", 404, "destination_not_found", GRPCUnimplemented},
	DeadlineExceeded:     {"deadline_exceeded", 504, "http_response_timeout", GRPCDeadlineExceeded},
	Unauthenticated:      {"unauthenticated", 401, "http_request_denied", GRPCUnauthenticated},
	Forbidden:            {"forbidden", 403, "http_request_denied", GRPCPermissionDenied},
	RateLimited:          {"rate_limited", 429, "http_request_denied", GRPCResourceExhausted},
	BodyTooLarge:         {"body_too_large", 413, "http_request_error", GRPCResourceExhausted},
	Undecided:            {"auth_unavailable", 503, "proxy_internal_error", GRPCUnavailable},
	Internal:             {"internal_error", 500, "proxy_internal_error", GRPCInternal},
	LocalLimit:           {"local_limit", 503, "connection_limit_reached", GRPCUnavailable},
	Overloaded:           {"overloaded", 503, "connection_limit_reached", GRPCUnavailable},
	Loop:                 {"loop_detected", 508, "proxy_loop_detected", GRPCInternal},
	HandlerAborted:       {"handler_aborted", 500, "proxy_internal_error", GRPCInternal},
	NoServer:             {"no_server", 503, "destination_unavailable", GRPCUnavailable},
	DNSFailure:           {"dns_error", 503, "dns_error", GRPCUnavailable},
	ConnectRefused:       {"connection_refused", 502, "connection_refused", GRPCUnavailable},
	ConnectFailed:        {"unreachable", 502, "destination_ip_unroutable", GRPCUnavailable},
	ConnectTimeout:       {"connect_timeout", 504, "connection_timeout", GRPCUnavailable},
	BadCertificate:       {"tls_certificate_error", 502, "tls_certificate_error", GRPCUnavailable},
	TLSFailure:           {"tls_error", 502, "tls_protocol_error", GRPCUnavailable},
	ConnectionLost:       {"connection_lost", 502, "connection_terminated", GRPCUnavailable},
	StreamReset:          {"stream_reset", 502, "http_response_incomplete", GRPCInternal},
	BadResponse:          {"bad_reply", 502, "http_protocol_error", GRPCInternal},
	ResponseHeadTooLarge: {"reply_head_too_large", 502, "http_response_header_section_size", GRPCInternal},
	ResponseIncomplete:   {"reply_incomplete", 502, "http_response_incomplete", GRPCUnavailable},
	ResponseTimeout:      {"response_timeout", 504, "http_response_timeout", GRPCDeadlineExceeded},
	IdleTimeout:          {"stream_idle_timeout", 504, "connection_read_timeout", GRPCDeadlineExceeded},
}

// String is the cause's label in metrics and reports.
func (c Cause) String() string { return causes[c].label }

// Status is the HTTP status that reports the cause. 499 is never sent: nobody is left to read it.
func (c Cause) Status() int { return causes[c].status }

// ProxyStatus is the cause's error type in a Proxy-Status field.
func (c Cause) ProxyStatus() string { return causes[c].proxyStatus }

// BlamesServer reports whether the cause counts against the server that had the request.
func (c Cause) BlamesServer() bool { return c >= ConnectRefused && c != IdleTimeout }

// GRPCCode is the status that reports the cause to a gRPC caller.
func (c Cause) GRPCCode() GRPCCode { return causes[c].grpcCode }
