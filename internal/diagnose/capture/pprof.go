package capture

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// responseTimeout is how long a response may take beyond its expected time. It is generous, since the service may be overloaded.
const responseTimeout = 30 * time.Second

const howToAddPprof = `import _ "net/http/pprof"
go func() { log.Println(http.ListenAndServe("localhost:6060", nil)) }()`

// A pprofServer is where net/http/pprof answers.
type pprofServer struct {
	endpoint endpoint.Endpoint
	// folder is the path and query the query of every request.
	folder, query string
	header        http.Header
	client        *http.Client
	// budget bounds the memory of all that is read from it.
	budget evidence.Budget
}

func newPprofServer(address string, settings *tls.Config, header http.Header) (*pprofServer, error) {
	if strings.HasPrefix(address, ":") {
		address = "localhost" + address
	}
	at, err := endpoint.ParseLenient(address)
	if err != nil {
		return nil, err
	}
	if at.Protocol != endpoint.HTTP || at.Unix != "" {
		return nil, fmt.Errorf("pprof is served over http:// or https://, not %s://; the address to send load to goes after --load", at.Scheme())
	}
	target, query, _ := strings.Cut(at.Target, "?")
	values, _ := url.ParseQuery(query)
	for _, ours := range []string{"seconds", "debug", "gc"} {
		values.Del(ours)
	}
	client := &http.Client{
		Transport:     &http.Transport{TLSClientConfig: settings, Proxy: http.ProxyFromEnvironment},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &pprofServer{endpoint: at, folder: strings.TrimSuffix(target, "/"), query: values.Encode(), header: header, client: client}, nil
}

func (s *pprofServer) String() string {
	return s.endpoint.Scheme() + "://" + s.endpoint.Authority() + s.folder
}

// candidateFolders lists where pprof may be, given a path that someone typed or copied.
func candidateFolders(given string) []string {
	const usual = "/debug/pprof"
	if before, _, found := strings.Cut(given+"/", usual+"/"); found {
		return []string{before + usual}
	}
	if slices.Contains([]string{"profile", "heap", "allocs", "goroutine", "mutex", "block", "trace"}, path.Base(given)) {
		given = given[:strings.LastIndexByte(given, '/')]
	}
	return slices.Compact([]string{given + usual, cmp.Or(given, usual), usual})
}

// find sets s.folder to the path that serves a valid profile. Status 200 is not enough, since many servers answer any path.
func (s *pprofServer) find(ctx context.Context) error {
	given, typed := s.folder, s.String()
	var refused error
	for _, name := range []string{"goroutine", "heap", "profile?seconds=1"} {
		for _, s.folder = range candidateFolders(given) {
			_, err := s.profile(ctx, name, time.Second)
			response, hasStatus := errors.AsType[*statusError](err)
			if _, unreached := errors.AsType[*url.Error](err); unreached || ctx.Err() != nil {
				s.folder = given
				return fmt.Errorf("%s: %w", typed, cmp.Or(ctx.Err(), errors.Unwrap(err)))
			}
			if err == nil {
				return nil
			}
			if hasStatus && response.status != http.StatusNotFound && refused == nil {
				refused = fmt.Errorf("%s/%s: %w", s, name, err)
			}
		}
	}
	s.folder = given
	response, isRefusal := errors.AsType[*statusError](refused)
	if isRefusal && (response.status == http.StatusUnauthorized || response.status == http.StatusForbidden) {
		return fmt.Errorf("%w\ngive credentials in the URL, with --pprof-header, or with --cert", refused)
	}
	return errors.Join(refused, fmt.Errorf("%s %w", typed, errNoPprof))
}

var errNoPprof = errors.New("answers, but serves no pprof. Add these two lines to the program, and name that address:\n" + howToAddPprof)

// A statusError is a response with a status other than 200.
type statusError struct {
	status int
	text   string
}

func (r *statusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("the answer was %d %s: %s", r.status, http.StatusText(r.status), r.text), ": ")
}

// get fetches a pprof page and passes its body to read. expected is how long the page should take to produce.
func (s *pprofServer) get(ctx context.Context, name string, expected time.Duration, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, expected+responseTimeout, fmt.Errorf("no whole answer within %s", expected+responseTimeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.String()+"/"+name, nil)
	if err != nil {
		return err
	}
	request.URL.User, request.URL.RawQuery = s.endpoint.User, strings.Trim(request.URL.RawQuery+"&"+s.query, "&")
	if s.header != nil {
		request.Header, request.Host = s.header.Clone(), s.header.Get("Host")
	}
	response, err := s.client.Do(request)
	if failure, is := errors.AsType[*url.Error](err); is {
		failure.URL = s.String() + "/" + name // the query may be a secret
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return read(response.Body)
	}
	var text []byte
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain") {
		text, _ = io.ReadAll(io.LimitReader(response.Body, 512))
	}
	return &statusError{response.StatusCode, printable.Clip(strings.TrimSpace(string(text)), 200)}
}

// profile fetches and parses a profile. It sets the start time from this machine's clock, which the load uses too.
func (s *pprofServer) profile(ctx context.Context, name string, expected time.Duration) (p *evidence.Profile, err error) {
	requested := time.Now()
	err = s.get(ctx, name, expected, func(body io.Reader) error {
		if expected == 0 {
			requested = time.Now() // a forced collection is over when the answer starts
		}
		p, err = s.budget.ReadProfile(body)
		if err == nil {
			p.Window.Start = requested
		}
		return err
	})
	return p, err
}
