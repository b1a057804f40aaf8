package load

import (
	"context"
	"os"

	"github.com/fullbore-go/fullbore/internal/cli/scenariocmd"
	"github.com/fullbore-go/fullbore/internal/load/loadtest"
	"github.com/fullbore-go/fullbore/internal/output/exit"
)

// Main runs a scenario as a command, and exits. It has the flags, live view, reports, signals and
// exit codes of "fullbore load". The flags of package flag join them, and are set before any user starts.
func Main(s Scenario) {
	os.Exit(scenariocmd.Main(s.subjectWithTLS))
}

func (s Scenario) subjectWithTLS(ctx context.Context, tlsFlags *loadtest.Request) (*loadtest.Subject, error) {
	if err := s.applyTLS(tlsFlags); err != nil {
		return nil, exit.BadInput(err)
	}
	return s.subject(ctx)
}

// applyTLS sets the TLS flags that were given on the scenario's transport, and keeps its other settings.
func (s *Scenario) applyTLS(flags *loadtest.Request) error {
	given, err := flags.TLSConfig()
	if err != nil {
		return err
	}
	anyFlagGiven := flags.Insecure || flags.LegacyTLS || flags.CACert != "" || flags.Cert != ""
	if !anyFlagGiven {
		return nil
	}
	s.Transport = s.transport()
	if s.Transport.TLSClientConfig == nil {
		s.Transport.TLSClientConfig = given
	}
	own := s.Transport.TLSClientConfig
	own.InsecureSkipVerify = own.InsecureSkipVerify || flags.Insecure
	if flags.LegacyTLS {
		own.MinVersion = given.MinVersion
		own.CipherSuites = given.CipherSuites
	}
	if flags.CACert != "" {
		own.RootCAs = given.RootCAs
	}
	if flags.Cert != "" {
		own.Certificates = given.Certificates
		own.GetClientCertificate = given.GetClientCertificate
	}
	return nil
}
