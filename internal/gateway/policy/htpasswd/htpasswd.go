// Package htpasswd reads the users of an htpasswd file, and checks their passwords.
package htpasswd

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/fullbore-go/fullbore/internal/input/textfile"
)

const (
	// MaxLength bounds a name and a password, each. It is htpasswd's own bound, and the work of
	// SHA crypt grows with the password.
	MaxLength   = 256
	maxFileSize = 8 << 20
	maxProblems = 10
)

// Users holds the accounts of one file. Any goroutine may check passwords.
type Users struct {
	accounts map[string]*account
	// decoys has one hash of each class in the file.
	decoys map[costClass]string
}

type account struct {
	hash  string
	class costClass
	// remembered is the digest of the last password that was right.
	remembered atomic.Pointer[digest]
	salt       digest
}

type digest = [sha256.Size]byte

// Read loads a file. The error joins one for each line that cannot be used, and shows nothing that they hold.
func Read(path string) (*Users, error) {
	text, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read users_file: %w", err)
	}
	return parse(path, text)
}

func parse(path string, text []byte) (*Users, error) {
	users := &Users{accounts: map[string]*account{}, decoys: map[costClass]string{}}
	firstLines := map[string]int{}
	var problems []error
	for number, line := range textfile.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		name, a, err := parseLine(line)
		switch earlier := users.accounts[name]; {
		case err != nil:
			problems = append(problems, fmt.Errorf("%s:%d: %w", path, number, err))
		case earlier == nil:
			users.accounts[name] = a
			users.decoys[a.class] = a.hash
			firstLines[name] = number
		case earlier.hash != a.hash:
			problems = append(problems, fmt.Errorf("%s:%d: this user is also on line %d; remove one of them", path, number, firstLines[name]))
		}
		if len(problems) == maxProblems {
			break
		}
	}
	if problems != nil {
		return nil, errors.Join(problems...)
	}
	return users, nil
}

// parseLine reads name:hash, which a colon and a comment may follow.
func parseLine(line string) (name string, a *account, err error) {
	name, rest, found := strings.Cut(line, ":")
	hash, _, _ := strings.Cut(rest, ":")
	name, hash = strings.TrimSpace(name), strings.TrimSpace(hash)
	switch {
	case !found || name == "" || hash == "":
		return "", nil, errors.New("expected a user's name, a colon and a hash, as htpasswd writes them")
	case len(name) > MaxLength || strings.ContainsFunc(name, unicode.IsControl):
		return "", nil, fmt.Errorf("a user's name must be at most %d bytes, with no control character", MaxLength)
	}
	class, err := classify(hash)
	return name, &account{hash: hash, class: class, salt: sha256.Sum256([]byte(hash))}, err
}

// Inherit takes over what an earlier version of the file remembers of the users whose hash is the same.
// It must come before any check.
func (u *Users) Inherit(former *Users) {
	for name, a := range u.accounts {
		if before := former.accounts[name]; before != nil && before.hash == a.hash {
			u.accounts[name] = before
		}
	}
}

// nobody stands in for an unknown user, so that the same work is done.
var nobody account

// Remembers reports whether Verify has last accepted this password for the user. It is fast, and allocates nothing.
func (u *Users) Remembers(name, password []byte) bool {
	a := u.accounts[string(name)]
	if a == nil {
		a = &nobody
	}
	given, remembered := a.digestOf(password), a.remembered.Load()
	return remembered != nil && len(password) <= MaxLength && subtle.ConstantTimeCompare(given[:], remembered[:]) == 1
}

func (a *account) digestOf(password []byte) digest {
	var room [sha256.Size + MaxLength]byte
	length := copy(room[:], a.salt[:])
	length += copy(room[length:], password)
	return sha256.Sum256(room[:length])
}

// Verify hashes a password, which is slow. A refusal has computed one hash of each class in the file, so its
// time shows neither whether the user exists nor how their password is stored.
func (u *Users) Verify(name, password []byte) bool {
	// To bcrypt and DES, a password ends at a NUL or repeats after it.
	if len(password) > MaxLength || bytes.IndexByte(password, 0) >= 0 {
		return false
	}
	a := u.accounts[string(name)]
	if a != nil && a.class.matches(a.hash, password) {
		a.remembered.Store(new(a.digestOf(password)))
		return true
	}
	for class, hash := range u.decoys {
		if a == nil || class != a.class {
			class.matches(hash, password)
		}
	}
	return false
}
