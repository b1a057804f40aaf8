package policy

import "github.com/fullbore-go/fullbore/internal/gateway/record"

// The reasons for a refusal, which operators see and clients do not.
const (
	errAddress       record.Reason = "the route's allow or deny list refuses the client's address"
	errOrigin        record.Reason = "the route's cors does not allow the request's Origin"
	errRateLimit     record.Reason = "the client is over the route's rate_limit"
	errCertificate   record.Reason = "auth.client_cert: the client has no certificate with an allowed name"
	errNoKey         record.Reason = "auth.api_keys: the request has no key, or more than one"
	errUnknownKey    record.Reason = "auth.api_keys: the request's key is unknown"
	errNoToken       record.Reason = "auth.jwt: the request has no bearer token, or more than one"
	errInvalidToken  record.Reason = "auth.jwt: the token is not valid"
	errExpiredToken  record.Reason = "auth.jwt: the token has expired"
	errNoTokenKeys   record.Reason = "auth.jwt: the keys to check the token cannot be had"
	errNoPassword    record.Reason = "auth.basic: the request has no name and password"
	errWrongPassword record.Reason = "auth.basic: the name or the password is wrong"
	errUnaskable     record.Reason = "auth.forward: the request is too ambiguous to put to the auth service"
	errBacklog       record.Reason = "a guard has too many requests waiting for its verdict"
)
