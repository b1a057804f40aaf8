package loop

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"net"
	"strings"
	"testing"
)

// A sealer writes a TLS 1.3 client's records by hand, since crypto/tls cannot be made to ask for a key update.
type sealer struct {
	secret   []byte
	sequence byte
}

// expand is HKDF-Expand-Label (RFC 8446 §7.1).
func (s *sealer) expand(label string, size int) []byte {
	info := string([]byte{0, byte(size), byte(len("tls13 ") + len(label))}) + "tls13 " + label + "\x00"
	return must(hkdf.Expand(sha256.New, s.secret, info, size))
}

func (s *sealer) record(contentType byte, content string) []byte {
	aead, nonce := must(cipher.NewGCM(must(aes.NewCipher(s.expand("key", 16))))), s.expand("iv", 12)
	nonce[len(nonce)-1] ^= s.sequence
	s.sequence++
	header := []byte{23, 3, 3, 0, byte(len(content) + 1 + aead.Overhead())}
	return aead.Seal(bytes.Clone(header), nonce, append([]byte(content), contentType), header)
}

// updateAndSend asks the peer to update its key too, and sends text under the new one.
func (s *sealer) updateAndSend(text string) []byte {
	const handshake, applicationData = 22, 23
	update := s.record(handshake, "\x18\x00\x00\x01\x01")
	s.secret, s.sequence = s.expand("traffic upd", sha256.Size), 0
	return append(update, s.record(applicationData, text)...)
}

func dialByHand(t *testing.T, r *rig, setUp func(*script)) (*tls.Conn, net.Conn, *sealer) {
	server, client := tlsConfigs(t, tls.VersionTLS13)
	var keys strings.Builder
	client.KeyLogWriter = &keys
	raw := dial(t, r.serve(server, setUp))
	c := tls.Client(raw, client)
	if err := c.Handshake(); err != nil {
		t.Fatal(err)
	}
	if c.ConnectionState().CipherSuite != tls.TLS_AES_128_GCM_SHA256 {
		t.Skip("skipped: this processor has no AES instructions")
	}
	_, line, _ := strings.Cut(keys.String(), "CLIENT_TRAFFIC_SECRET_0")
	return c, raw, &sealer{secret: must(hex.DecodeString(strings.Fields(line)[1]))}
}

func TestKeyUpdate(t *testing.T) {
	onDrivers(t, func(t *testing.T, r *rig) {
		c, raw, keys := dialByHand(t, r, echo)
		for _, text := range []string{"a", "b", "c"} {
			_, _ = raw.Write(keys.updateAndSend(text))
			if got := make([]byte, 1); must(c.Read(got)) != 1 || string(got) != text {
				t.Errorf("the echo of %q is %q", text, got)
			}
		}
	})
}

func TestUnreadKeyUpdatesAreBounded(t *testing.T) {
	r, lost := newRig(t, Options{Loops: 1}), make(chan error, 1)
	_, raw, keys := dialByHand(t, r, func(s *script) {
		s.open = func() { s.Write(noise) } // so that no answer can leave
		s.lost = func(err error) { lost <- err }
	})
	for len(lost) == 0 {
		if _, err := raw.Write(keys.updateAndSend("x")); err != nil {
			break
		}
	}
	if err := await(t, lost); !errors.Is(err, errKeyUpdateFlood) {
		t.Errorf("closed with %v", err)
	}
}
