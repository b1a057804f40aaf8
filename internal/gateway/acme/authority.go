package acme

import (
	"cmp"
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyserver/certmagic"
	acmeapi "github.com/mholt/acmez/v3/acme"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

const (
	// maxOrders is how many hosts deal with the CA at once.
	maxOrders = 8
	// maxReads bounds the threads that a slow storage can hold, for certificates and again for challenges.
	maxReads       = 16
	requestTimeout = 30 * time.Second
)

// An authority is a CA, the account with it, and the storage for what it issues.
type authority struct {
	email string
	// key names the CA in the storage, so that a test CA's certificates are never taken for the real one's.
	key     string
	client  *acmeapi.Client
	storage *certmagic.FileStorage
	log     *slog.Logger

	plainHTTP              atomic.Bool
	orders, loads, lookups *semaphore.Weighted

	registering sync.Mutex
	account     atomic.Pointer[acmeapi.Account]
}

func newAuthority(settings config.ACME, roots *x509.CertPool, log *slog.Logger) (*authority, error) {
	directory, err := url.Parse(cmp.Or(settings.Directory, config.LetsEncrypt))
	if err != nil {
		return nil, err
	}
	folder, err := config.ACMEStorage(settings)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}}
	client := &http.Client{Transport: transport, Timeout: requestTimeout}
	return &authority{
		email:   settings.Email,
		key:     certmagic.StorageKeys.Safe(directory.Host + strings.ReplaceAll(strings.TrimSuffix(directory.Path, "/"), "/", "-")),
		client:  &acmeapi.Client{Directory: directory.String(), HTTPClient: client, UserAgent: "fullbore"},
		storage: &certmagic.FileStorage{Path: folder},
		log:     log,
		orders:  semaphore.NewWeighted(maxOrders),
		loads:   semaphore.NewWeighted(maxReads),
		lookups: semaphore.NewWeighted(maxReads),
	}, nil
}

// certmagic returns a configuration for one operation. Its cache is empty, so it goes by the storage, and
// its background work is stopped, since that would neither end with a host nor keep up with a short-lived
// certificate. Its errors come back to the caller, which logs them.
func (a *authority) certmagic(source certmagic.Issuer) *certmagic.Config {
	var magic *certmagic.Config
	cache := certmagic.NewCache(certmagic.CacheOptions{
		GetConfigForCert:   func(certmagic.Certificate) (*certmagic.Config, error) { return magic, nil },
		RenewCheckInterval: minCheckInterval / 5, // a certificate with five of these left counts as due
		Logger:             zap.NewNop(),
	})
	cache.Stop()
	magic = certmagic.New(cache, certmagic.Config{
		Issuers: []certmagic.Issuer{source},
		Storage: a.storage,
		OCSP:    certmagic.OCSPConfig{DisableStapling: true}, // reading a certificate must not wait for the CA
		Logger:  zap.NewNop(),
	})
	return magic
}

// register returns the account. Only its key is stored: given that, a CA finds the account or makes it
// (RFC 8555 §7.3.1).
func (a *authority) register(ctx context.Context) (acmeapi.Account, error) {
	a.registering.Lock()
	defer a.registering.Unlock()
	if known := a.account.Load(); known != nil {
		return *known, nil
	}
	// Two replicas that register one key at once may get two accounts, so the lock covers that too.
	const lock = "account"
	if err := a.storage.Lock(ctx, lock); err != nil {
		return acmeapi.Account{}, err
	}
	defer a.storage.Unlock(ctx, lock) //nolint:errcheck // a lock that stays is taken over once it is stale
	key, err := a.accountKey(ctx)
	if err != nil {
		return acmeapi.Account{}, err
	}
	account := acmeapi.Account{PrivateKey: key, TermsOfServiceAgreed: true}
	if a.email != "" {
		account.Contact = []string{"mailto:" + a.email}
	}
	account, err = a.client.NewAccount(ctx, account)
	if err != nil {
		return account, fmt.Errorf("registering with the CA: %w", err)
	}
	a.account.Store(&account)
	return account, nil
}

func (a *authority) accountKey(ctx context.Context) (crypto.Signer, error) {
	name := path.Join("accounts", a.key, certmagic.StorageKeys.Safe(cmp.Or(a.email, "default"))+".key")
	text, err := a.storage.Load(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		text, err = a.storeNewKey(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	key, err := certmagic.PEMDecodePrivateKey(text)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged; restore it, or remove it to get a new account: %w", a.storage.Filename(name), err)
	}
	return key, nil
}

func (a *authority) storeNewKey(ctx context.Context, name string) ([]byte, error) {
	key, err := certmagic.DefaultKeyGenerator.GenerateKey()
	if err != nil {
		return nil, err
	}
	text, err := certmagic.PEMEncodePrivateKey(key)
	if err != nil {
		return nil, err
	}
	return text, a.storage.Store(ctx, name, text)
}
