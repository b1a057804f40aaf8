package upstream

import (
	"bytes"
	"crypto/tls"
	"reflect"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/gateway/health"
)

// An Algorithm picks the server for a request.
type Algorithm uint8

// The balancing rules.
const (
	LeastRequests Algorithm = iota
	RoundRobin
	Hash
)

// A Spec describes an upstream.
type Spec struct {
	Sources   []Source
	Algorithm Algorithm
	// TLS and SecureProtocol apply to the sources that use TLS.
	TLS            *tls.Config
	SecureProtocol conn.Protocol
	// ClientProtocol is nil for HTTP.
	ClientProtocol conn.ClientProtocol

	ConnectTimeout time.Duration
	IdleTimeout    time.Duration
	MaxAge         time.Duration // 0 for none
	MinShared      int           // how many connections the streams to one server are spread over

	ResolveInterval time.Duration
	Health          *health.Check // nil for none

	// EjectAfter failures in a row, a server is left out for EjectFor; 0 for never.
	EjectAfter int
	EjectFor   time.Duration
	// RetryPercent is how many retries each hundred requests earn.
	RetryPercent int
}

// A Source is a URL, each of whose addresses is a server with this weight and role.
type Source struct {
	endpoint.Endpoint
	Weight int
	Role   Role
}

func (s *Spec) equal(other *Spec) bool {
	a, b := *s, *other
	a.TLS, a.ClientProtocol = nil, nil
	b.TLS, b.ClientProtocol = nil, nil
	return reflect.DeepEqual(a, b) && s.connectsLike(other)
}

// connectsLike reports whether a connection made under one Spec is good under the other.
func (s *Spec) connectsLike(other *Spec) bool {
	if s.ClientProtocol != other.ClientProtocol && (s.ClientProtocol == nil || !s.ClientProtocol.Equal(other.ClientProtocol)) {
		return false
	}
	return s.SecureProtocol == other.SecureProtocol && sameClientTLS(s.TLS, other.TLS)
}

func sameClientTLS(a, b *tls.Config) bool {
	if a == nil || b == nil {
		return a == b
	}
	sameCiphers := a.MinVersion == b.MinVersion && slices.Equal(a.CipherSuites, b.CipherSuites)
	sameVerification := a.ServerName == b.ServerName && a.InsecureSkipVerify == b.InsecureSkipVerify && a.RootCAs.Equal(b.RootCAs)
	sameIdentity := slices.EqualFunc(a.Certificates, b.Certificates, func(x, y tls.Certificate) bool {
		return slices.EqualFunc(x.Certificate, y.Certificate, bytes.Equal)
	})
	return sameCiphers && sameVerification && sameIdentity
}
