package acme

import (
	"crypto/x509"
	"fmt"
	"io"
	"testing"
	"time"

	acmeapi "github.com/mholt/acmez/v3/acme"
)

func TestBackOff(t *testing.T) {
	now := time.Now()
	refusal := fmt.Errorf("ordering: %w", acmeapi.Problem{Status: 429})
	shortLived := &x509.Certificate{NotBefore: now.Add(-4 * time.Minute), NotAfter: now.Add(time.Minute)}
	expired := &x509.Certificate{NotBefore: now.Add(-4 * time.Minute), NotAfter: now.Add(-time.Minute)}
	for _, c := range []struct {
		err                  error
		leaf                 *x509.Certificate
		first, second, later time.Duration
	}{
		{io.EOF, nil, time.Second, 2 * time.Second, 5 * time.Minute},
		{acmeapi.Problem{Status: 503}, nil, time.Second, 2 * time.Second, 5 * time.Minute},
		{acmeapi.Problem{Status: 400, Type: acmeapi.ProblemTypeAccountDoesNotExist}, nil, time.Second, 2 * time.Second, 5 * time.Minute},
		{refusal, nil, 30 * time.Second, time.Minute, time.Hour},
		{refusal, shortLived, 10 * time.Second, 10 * time.Second, 10 * time.Second},
		{refusal, expired, 30 * time.Second, time.Minute, time.Hour},
	} {
		var b backOff
		var waits []time.Duration
		for range 100 {
			waits = append(waits, b.fail(now, c.err, c.leaf))
		}
		if waits[0] != c.first || waits[1] != c.second || waits[99] != c.later || b.remaining(now) != c.later {
			t.Errorf("%v: waits are %v, %v ... %v", c.err, waits[0], waits[1], waits[99])
		}
	}
}
