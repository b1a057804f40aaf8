package proxy

import (
	"bytes"
	"net/http"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// challengePrefix is where a CA asks for the answer to HTTP-01 (RFC 8555 §8.3).
const challengePrefix = "/.well-known/acme-challenge/"

var challengeFields = []message.Field{message.NewField("Content-Type", "text/plain"), message.NewField("Cache-Control", "no-store")}

// mayBeChallenge reports whether the request has the form of a CA's, which has no body.
func (x *exchange) mayBeChallenge() bool {
	isBareGET := x.requestFlow.ended && string(x.head.Method) == http.MethodGet
	return isBareGET && x.request.Peer.TLS == nil && bytes.HasPrefix(x.head.Target, []byte(challengePrefix))
}

// answerChallenge looks the token up off the loop, since a replica may have left it in the storage. A request with
// any other token goes on to its route.
func (x *exchange) answerChallenge(otherwise func()) {
	f := x.forwarder
	lookUp := f.table.KeyAuthorization
	host, _, _ := strings.Cut(string(x.head.Authority), ":")
	token := string(x.head.Target[len(challengePrefix):])
	watch := x.life.Watch()
	var answer string
	f.loop.Go(func() { answer = lookUp(host, token) }, func() {
		if !watch.Alive() {
			return
		}
		x.lap()
		if answer == "" {
			otherwise()
			return
		}
		x.route = f.routeAt(-1)
		fields := append([]message.Field{f.local.Date()}, challengeFields...)
		x.answer(&message.Head{Status: http.StatusOK, Length: int64(len(answer)), Fields: fields}, []byte(answer))
	})
}
