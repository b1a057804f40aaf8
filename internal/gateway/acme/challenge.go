package acme

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
	acmeapi "github.com/mholt/acmez/v3/acme"
)

// A solver keeps a challenge in the storage for as long as the CA may ask for it. A host has one at a time, since
// its order holds a lock.
type solver struct{ *authority }

func (s solver) Present(ctx context.Context, challenge acmeapi.Challenge) error {
	text, err := json.Marshal(challenge)
	if err != nil {
		return err
	}
	return s.storage.Store(ctx, s.challengeFile(challenge.Identifier.Value), text)
}

func (s solver) CleanUp(ctx context.Context, challenge acmeapi.Challenge) error {
	return s.storage.Delete(ctx, s.challengeFile(challenge.Identifier.Value))
}

func (a *authority) challengeFile(host string) string {
	return path.Join("challenges", a.key, certmagic.StorageKeys.Safe(host)+".json")
}

// openChallenge returns the challenge of one kind that any replica has open for a host. The host need not be one
// of this process, since replicas do not reload at the same moment. It waits for up to storageWait.
func (a *authority) openChallenge(kind, host string) (challenge acmeapi.Challenge, found bool) {
	ctx, cancel := context.WithTimeout(context.Background(), storageWait)
	defer cancel()
	if a.lookups.Acquire(ctx, 1) != nil {
		return challenge, false
	}
	read := make(chan []byte, 1)
	go func() {
		defer a.lookups.Release(1)
		text, _ := a.storage.Load(ctx, a.challengeFile(host)) // not logged, since any client can ask
		read <- text
	}()
	select {
	case text := <-read:
		err := json.Unmarshal(text, &challenge)
		return challenge, err == nil && challenge.Type == kind && strings.EqualFold(challenge.Identifier.Value, host)
	case <-ctx.Done():
		return challenge, false
	}
}

// KeyAuthorization returns the answer to an HTTP-01 request, or "" if the token is not ours. It blocks.
func (s Set) KeyAuthorization(host, token string) string {
	challenge, found := s.authority.openChallenge(acmeapi.ChallengeTypeHTTP01, host)
	if !found || challenge.Token != token {
		return ""
	}
	return challenge.KeyAuthorization
}

// ChallengeConfig returns the settings for a CA's TLS-ALPN-01 handshake (RFC 8737), and nil for any other. They
// ask for no client certificate, which is safe because the loop closes such a connection after its handshake.
func (s Set) ChallengeConfig(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	protocols := []string{acmez.ACMETLS1Protocol}
	if !slices.Equal(hello.SupportedProtos, protocols) {
		return nil, nil
	}
	challenge, found := s.authority.openChallenge(acmeapi.ChallengeTypeTLSALPN01, hello.ServerName)
	if !found {
		return nil, nil
	}
	certificate, err := acmez.TLSALPN01ChallengeCert(challenge)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		Certificates: []tls.Certificate{*certificate}, NextProtos: protocols,
		MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true,
	}, nil
}
