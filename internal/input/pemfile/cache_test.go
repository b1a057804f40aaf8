package pemfile

import (
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestKeyPairInUseIsNotParsedAgain(t *testing.T) {
	read := func(cert, key string) (*Chain, error) {
		return new(Files).KeyPair(testenv.TempFile(t, "cert.pem", cert), testenv.TempFile(t, "key.pem", key))
	}
	a := testenv.Issue(t, nil, "a.test", -time.Hour, time.Hour)
	b := testenv.Issue(t, nil, "b.test", -time.Hour, time.Hour)
	first, err := read(a.Cert, a.Key)
	testenv.Must(t, err)
	if again, _ := read(a.Cert, a.Key); again != first {
		t.Error("the same pair was parsed again")
	}
	if longer, _ := read(a.Cert+b.Cert, a.Key); longer == first {
		t.Error("an added intermediate was missed")
	}
	if _, err := read(a.Cert, b.Key); err == nil {
		t.Error("another key was taken")
	}
}
