package policy

import (
	"crypto/sha256"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

// services prepares the gateway's own requests, for key sets and forward auth. It reads each ca file once
// for a configuration, however many routes name it.
type services struct {
	files   config.TLSFiles
	digests map[string]string // by path
}

// key takes in the content of the ca file, so that a reload notices a change to it.
func (s *services) key(url, ca string, interval time.Duration) serviceKey {
	if ca != "" && s.digests[ca] == "" {
		authorities, _ := os.ReadFile(ca) // a failure makes a new key, and transport reports it
		digest := sha256.Sum256(authorities)
		if s.digests == nil {
			s.digests = map[string]string{}
		}
		s.digests[ca] = string(digest[:])
	}
	return serviceKey{url, s.digests[ca], interval}
}

func (s *services) transport(ca string) (*http.Transport, error) {
	secure, err := s.files.ClientTLS(config.UpstreamTLS{CA: ca})
	const connectTimeout = 5 * time.Second
	return &http.Transport{
		DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, TLSHandshakeTimeout: connectTimeout,
		TLSClientConfig: secure, ForceAttemptHTTP2: true, IdleConnTimeout: 30 * time.Second, MaxResponseHeaderBytes: 64 << 10,
	}, err
}
