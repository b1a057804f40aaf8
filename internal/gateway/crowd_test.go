package gateway_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
)

// So many are ready at once that the loop reads ahead, while large bodies pause and splice their neighbours.
func TestACrowdOfPipeliningClientsGetsItsOwnBytes(t *testing.T) {
	gt.Each(t, []gt.Pair{{Client: gt.H1, Server: gt.H1}}, func(t *testing.T, s *gt.Setup) {
		g := s.Proxy(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if len(body)%2 == 0 {
				w.Header().Set("Content-Length", fmt.Sprint(len(body)))
			}
			_, _ = w.Write(body)
		})
		var clients sync.WaitGroup
		for i := range byte(64) {
			clients.Go(func() {
				if err := pipelineEchoes(g.Address, i); err != nil {
					t.Errorf("client %d: %v", i, err)
				}
			})
		}
		clients.Wait()
	})
}

// pipelineEchoes sends random bodies in pieces of random sizes, and expects each body back.
func pipelineEchoes(address string, seed byte) error {
	source := rand.NewChaCha8([32]byte{seed})
	random := rand.New(source)
	var bodies [][]byte
	var requests []byte
	for range 8 {
		body := make([]byte, random.IntN(1<<random.IntN(20)))
		_, _ = source.Read(body)
		bodies = append(bodies, body)
		requests = fmt.Appendf(requests, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	}
	c, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer c.Close()
	_ = c.SetDeadline(time.Now().Add(3 * gt.Patience))
	go func() {
		for rest := bytes.NewBuffer(requests); rest.Len() > 0; {
			_, _ = c.Write(rest.Next(1 + random.IntN(1<<random.IntN(18)))) // a failure shows in the replies
		}
	}()
	replies := bufio.NewReader(c)
	for i, want := range bodies {
		reply, err := http.ReadResponse(replies, nil)
		if err != nil {
			return fmt.Errorf("reply %d: %w", i, err)
		}
		got, err := io.ReadAll(reply.Body)
		if _ = reply.Body.Close(); err != nil {
			return fmt.Errorf("body %d: %w", i, err)
		}
		if !bytes.Equal(got, want) {
			return fmt.Errorf("reply %d (%s) has %d bytes that are not the %d sent", i, reply.Status, len(got), len(want))
		}
	}
	return nil
}
