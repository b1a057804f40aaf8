package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/netip"
	"os"
	"time"
)

const usualCapacity = 4096

// A site is what a proxy is set up for. The files in peers/ read its fields.
type site struct {
	traffic
	Listen, Origin string
	Certificate    string // a PEM file that also holds the key
	Capacity       int    // the clients that a peer makes room for
	frugal         bool   // memory is measured, so a peer must not spend it to save CPU
}

// Sockets is Capacity as nginx counts it, with the connections to the origin.
func (s site) Sockets() int { return 2 * s.Capacity }

// Port is that of Listen.
func (s site) Port() uint16 { return netip.MustParseAddrPort(s.Listen).Port() }

// Root reports whether nginx would otherwise hand its folder to another user.
func (site) Root() bool { return os.Geteuid() == 0 }

// proxying compares the proxies under one kind of traffic.
func proxying(t traffic, bar float64) func(*rig) error {
	return func(r *rig) error {
		s, err := r.newSite(t)
		if err != nil {
			return err
		}
		var contenders []contender
		for _, proxy := range r.proxies() {
			server, err := proxy.start(r, s)
			if err != nil {
				return err
			}
			contenders = append(contenders, r.through(proxy.name, server, proxy.share(t)))
		}
		return r.compare(bar, contenders...)
	}
}

// newSite starts the origin that the traffic needs.
func (r *rig) newSite(t traffic) (s site, err error) {
	s.traffic, s.Capacity = t, usualCapacity
	if t.TLS {
		s.Certificate, err = r.writeCertificate()
		if err != nil {
			return s, err
		}
	}
	switch {
	case t.GRPC:
		s.Origin, err = r.startGRPCOrigin()
	case t.Upload:
		s.Origin, err = r.startUploadOrigin()
	default:
		s.Origin, err = r.startHTTPOrigin(true)
	}
	return s, err
}

func (r *rig) startGateway(s site) (*server, error) {
	args := []string{"serve", "--to", "http://" + s.Origin}
	if s.GRPC {
		args[2] = "grpc://" + s.Origin
	}
	if s.TLS {
		args = append(args, "--tls-cert", s.Certificate, "--tls-key", s.Certificate)
	}
	return r.startFullbore(r.cores.subject, args...)
}

// startFullbore runs serve or echo on a free port, with its metrics on.
func (r *rig) startFullbore(core int, args ...string) (*server, error) {
	free, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	s, err := r.serve(core, free[0], append(append([]string{r.fullbore}, args...), "--listen", free[0], "--admin", free[1])...)
	if err == nil {
		s.admin = free[1]
	}
	return s, err
}

// startConfigured runs the gateway from a file, which holds all but its ports.
func (r *rig) startConfigured(yaml string) (*server, error) {
	free, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	file, err := r.write("fullbore.yaml", []byte("listen: [{address: '"+free[0]+"'}]\nadmin: '"+free[1]+"'\n"+yaml))
	if err != nil {
		return nil, err
	}
	s, err := r.serve(r.cores.subject, free[0], r.fullbore, "serve", "-f", file)
	if err == nil {
		s.admin = free[1]
	}
	return s, err
}

func (r *rig) writeCertificate() (path string, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	self := &x509.Certificate{DNSNames: []string{"localhost"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 0, 1)}
	signed, signErr := x509.CreateCertificate(rand.Reader, self, self, &key.PublicKey, key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(signErr, keyErr); err != nil {
		return "", err
	}
	both := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	return r.write("site.pem", append(both, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...))
}
