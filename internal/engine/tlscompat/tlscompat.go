// Package tlscompat says which cipher suites are spoken, and what to do about a peer that needs older ones.
package tlscompat

import (
	"crypto/tls"
	"errors"
	"fmt"
	"go/version"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// modernSuites have forward secrecy and authenticated encryption. TLS 1.3 has only such suites, and
// crypto/tls decides the order.
var modernSuites = []uint16{
	tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
	tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
	tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
}

var cbcSuites = []uint16{
	tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA, tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA,
	tls.TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA, tls.TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA,
}

var rsaKeyExchangeSuites = []uint16{
	tls.TLS_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_RSA_WITH_AES_256_GCM_SHA384,
	tls.TLS_RSA_WITH_AES_128_CBC_SHA, tls.TLS_RSA_WITH_AES_256_CBC_SHA, tls.TLS_RSA_WITH_AES_128_CBC_SHA256,
}

// goSwitch is Go's own GODEBUG setting for RSA key exchange, which a list of suites would overrule.
const goSwitch = "tlsrsakex=1"

// Server is the base of a listener's settings. With legacy it also takes the CBC-SHA1 suites.
func Server(legacy bool) *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12, CipherSuites: modernSuites}
	if legacy {
		config.CipherSuites = slices.Concat(modernSuites, cbcSuites)
	}
	return config
}

// Client is the base of a client's settings. With legacy it also offers CBC suites, RSA key exchange,
// and TLS 1.0 and 1.1.
func Client(legacy bool) *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12, CipherSuites: modernSuites}
	if legacy || slices.Contains(strings.Split(os.Getenv("GODEBUG"), ","), goSwitch) {
		config.CipherSuites = slices.Concat(modernSuites, cbcSuites, rsaKeyExchangeSuites)
	}
	if legacy {
		config.MinVersion = tls.VersionTLS10
	}
	return config
}

// An Option is how the user turns on legacy in [Client].
type Option string

// The options.
const (
	NoOption    Option = ""
	UpstreamKey Option = "tls: {legacy: true} on the upstream"
	Flag        Option = "--legacy-tls"
)

// Advice says how to fix a client's failed handshake, or a certificate that does not parse. It
// is empty if the error is not one that an old peer causes. crypto/tls has no types for these errors.
func Advice(err error, option Option) string {
	if err == nil {
		return ""
	}
	switch text := err.Error(); {
	case strings.Contains(text, "negative serial number"):
		return "reissue the certificate, or run with GODEBUG=x509negativeserial=1"
	case strings.Contains(text, "bit keys are insecure"):
		return "give the server a larger key, or run with GODEBUG=rsa1024min=0"
	case strings.Contains(text, "protocol version not supported"), strings.Contains(text, "selected unsupported protocol version"):
		return "the server may speak only TLS 1.0 or 1.1: enable TLS 1.2 on it" + orUse(option)
	case strings.Contains(text, "remote error: tls: handshake failure"), strings.Contains(text, "remote error: tls: insufficient security"):
		return "if the server offers only RSA key exchange or CBC suites, " + allowSuites(option) + "; or it may need a client certificate"
	case strings.Contains(text, "TLS handshake") && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)):
		// Some servers, such as those of Windows, hang up where others send an alert.
		return "check that the port speaks TLS; if the server offers only RSA key exchange or CBC suites, " + allowSuites(option)
	}
	return ""
}

func allowSuites(option Option) string {
	advice := "enable an ECDHE suite with GCM on it" + orUse(option)
	if version.Compare(runtime.Version(), "go1.27") < 0 { // later ones refuse to start with it
		advice += ", or run with GODEBUG=" + goSwitch
	}
	return advice
}

func orUse(option Option) string {
	if option == NoOption {
		return ""
	}
	return ", or use " + string(option)
}

// Explain adds any Advice to err, which may be nil.
func Explain(err error, option Option) error {
	if advice := Advice(err, option); advice != "" {
		return fmt.Errorf("%w; %s", err, advice)
	}
	return err
}
