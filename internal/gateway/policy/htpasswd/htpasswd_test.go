package htpasswd

import (
	"maps"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// written returns the line that the real htpasswd writes.
func written(t *testing.T, flags, name, password string) string {
	t.Helper()
	command := exec.Command(testenv.Program(t, "htpasswd"), append(strings.Fields("-ni "+flags), name)...)
	command.Stdin = strings.NewReader(password + "\n")
	line, err := command.Output()
	testenv.Must(t, err)
	return strings.TrimSpace(string(line)) + "\n"
}

func mustParse(t *testing.T, text string) *Users {
	t.Helper()
	users, err := parse("users", []byte(text))
	testenv.Must(t, err)
	return users
}

func (u *Users) takes(name, password string) bool { return u.Verify([]byte(name), []byte(password)) }

func TestEveryHashOfHtpasswd(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"", "-m", "-B", "-B -C 4", "-2", "-5", "-2 -r 1000", "-5 -r 1234", "-s", "-d"} {
		for _, password := range []string{"", "a", "open sesame", "pass:word", "pässwörd ✓", strings.Repeat("long", 50)} {
			users := mustParse(t, written(t, flags, "ann", password))
			if !users.takes("ann", password) {
				t.Errorf("htpasswd %s: %q is refused", flags, password)
			}
			if users.takes("ann", "x"+password) || users.takes("ann", password+"\x00"+password) || users.takes("Ann", password) {
				t.Errorf("htpasswd %s: another password or user passes for %q", flags, password)
			}
		}
	}
}

func TestDESAgreesWithHtpasswd(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		password := make([]byte, 1+random.IntN(10))
		for i := range password {
			password[i] = byte('!' + random.IntN(256-'!'))
		}
		hash := strings.TrimSpace(strings.TrimPrefix(written(t, "-d", "u", string(password)), "u:"))
		if got := desCrypt(password, hash[:2]); got != hash {
			t.Errorf("%q hashes to %s, and for htpasswd to %s", password, got, hash)
		}
	}
}

// These are hashes of "secret" that other tools write, and that nginx takes.
var otherHashes = []string{
	"{SSHA}gVK8WC9YyFT1gMsQHTGCgT3sSv5zYWx0",
	"$1$ab$dslkcXxVH.x8LwW1W/oAB/",
	"$5$rounds=1000$ab$bw4PhTdETPYycBP1S/MfHGVqzf4cldTXkxqJJ2X8w.3",
	"$6$ab$2lDVylRMp48hlYZZFOCx/xnhJEsGPynJ17rt2um9Gb8wX6ygI4uDxg3Bg43pp/Hv397hwWfT8mciHws9eE4sR/",
	"$apr1$x$12YdXEY0/hH4rDNkmZupO0",
}

func TestHashesOfOtherTools(t *testing.T) {
	for _, hash := range otherHashes {
		users := mustParse(t, "ann:"+hash)
		if !users.takes("ann", "secret") || users.takes("ann", "Secret") {
			t.Errorf("%s is misjudged", hash)
		}
	}
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	hash := otherHashes[0]
	text := "\ufeff# staff\r\n\r\n ann:" + hash + " \r\nbo b:" + hash + ":from sales\r\nann:" + hash + "\r\nzoë: " + hash
	users, err := Read(testenv.TempFile(t, "users", text))
	testenv.Must(t, err)
	for _, name := range []string{"ann", "bo b", "zoë"} {
		if !users.takes(name, "secret") {
			t.Errorf("%s is refused", name)
		}
	}
	if mustParse(t, "").takes("", "") {
		t.Error("a file without users lets somebody in")
	}
}

func TestBadLinesAreNamedAndNotShown(t *testing.T) {
	digits := strings.Repeat("hush", 30)
	for line, want := range map[string]string{
		"hush":                       "expected a user's name",
		"bob:":                       "expected a user's name",
		":hush":                      "expected a user's name",
		"hush\x1b:" + otherHashes[0]: "no control character",
		"bob:hush":                   "not hashed in a known way",
		"bob:hushhushhush1":          "not hashed in a known way",
		"bob:$y$j9T$hush$hush":       "not hashed in a known way",
		"bob:$2y$05$hush":            "bcrypt hash is cut short",
		"bob:$apr1$hush$hush":        "apr1 hash is cut short",
		"bob:{SHA}hush":              "SHA-1 hash is cut short",
		"bob:$2y$31$" + digits[:53]:  "from 4 to 17",
		"bob:$5$rounds=99999999$hush$" + digits[:43]: "from 1000 to 10000000",
		"ann:$apr1$hush$" + digits[:22]:              "also on line 1",
	} {
		_, err := parse("users", []byte("ann:"+otherHashes[0]+"\n\n"+line))
		if err == nil || !strings.HasPrefix(err.Error(), "users:3: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q: got %v, want %q", line, err, want)
		}
	}
}

func TestEveryRefusalDoesTheSameWork(t *testing.T) {
	users := mustParse(t, written(t, "-B -C 4", "ann", "a")+written(t, "-B -C 4", "bob", "b")+written(t, "-B -C 6", "cy", "c")+written(t, "-s", "di", "d"))
	work := map[string]int{}
	for _, s := range schemes() {
		matches := s.matches
		s.matches = func(hash string, _ []byte) bool {
			work[hash[:strings.LastIndexAny(hash, "$}")+1]]++
			return false
		}
		defer func() { s.matches = matches }()
	}
	for _, name := range []string{"ann", "bob", "cy", "di", "nobody"} {
		clear(work)
		users.takes(name, "wrong")
		if want := map[string]int{"$2y$04$": 1, "$2y$06$": 1, "{SHA}": 1}; !maps.Equal(work, want) {
			t.Errorf("refusing %s computed %v, want %v", name, work, want)
		}
	}
}

func TestOnlyUnchangedUsersStayRemembered(t *testing.T) {
	former := mustParse(t, "ann:"+otherHashes[0]+"\nbob:"+otherHashes[0]+"\ncy:"+otherHashes[0])
	for _, name := range []string{"ann", "bob", "cy"} {
		former.takes(name, "secret")
		former.takes(name, "wrong")
	}
	users := mustParse(t, "ann:"+otherHashes[0]+"\nbob:"+otherHashes[1])
	users.Inherit(former)
	for _, name := range []string{"ann", "bob", "cy"} {
		if users.Remembers([]byte(name), []byte("secret")) != (name == "ann") || users.Remembers([]byte(name), []byte("wrong")) {
			t.Errorf("%s is remembered wrongly", name)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, hash := range otherHashes {
		f.Add("ann:" + hash + "\n#\n")
	}
	f.Fuzz(func(t *testing.T, text string) {
		users, err := parse("users", []byte(text))
		if err != nil {
			return
		}
		for name, a := range users.accounts {
			cheap := a.class.doublings <= 5 || !a.class.exponential && a.class.doublings <= 13
			if cheap && a.class.matches(a.hash, []byte("not in any seed")) {
				t.Errorf("%q takes any password", name)
			}
		}
	})
}
