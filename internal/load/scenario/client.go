package scenario

import (
	"context"
	"net/http"
	"net/http/cookiejar"
)

// Client returns the user's HTTP client. A transport of its own gives it connections of its own, as a
// real user has, and no lock to share.
func (u *User) Client() *http.Client {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.client == nil {
		jar, _ := cookiejar.New(nil) // it never fails
		u.transport = u.slot.protocol.Transport.Clone()
		u.client = &http.Client{Jar: jar, Transport: contextTransport{u}}
	}
	return u.client
}

func (u *User) closeConnections() {
	u.mutex.Lock()
	transport := u.transport
	u.mutex.Unlock()
	if transport != nil {
		transport.CloseIdleConnections()
	}
}

// A contextTransport gives the user's context to a request that has none, such as one from Client.Get.
type contextTransport struct{ user *User }

func (t contextTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Context() == context.Background() {
		request = request.WithContext(t.user.Context())
	}
	return t.user.transport.RoundTrip(request)
}

func (t contextTransport) CloseIdleConnections() { t.user.closeConnections() }
