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

// key includes the content of the ca file, so that a reload notices a change to it.
func (s *services) key(url, ca string, interval time.Duration) serviceKey {
	return serviceKey{url, s.digest(ca), interval}
}

// digest is the hash of a file's content, or empty for no path.
func (s *services) digest(path string) string {
	if path != "" && s.digests[path] == "" {
		content, _ := os.ReadFile(path) // a failure gives a new digest, and whoever then loads the file reports it
		digest := sha256.Sum256(content)
		if s.digests == nil {
			s.digests = map[string]string{}
		}
		s.digests[path] = string(digest[:])
	}
	return s.digests[path]
}

func (s *services) transport(ca string) (*http.Transport, error) {
	secure, err := s.files.ClientTLS(config.UpstreamTLS{CA: ca})
	const connectTimeout = 5 * time.Second
	return &http.Transport{
		DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, TLSHandshakeTimeout: connectTimeout,
		TLSClientConfig: secure, ForceAttemptHTTP2: true, IdleConnTimeout: 30 * time.Second, MaxResponseHeaderBytes: 64 << 10,
	}, err
}
