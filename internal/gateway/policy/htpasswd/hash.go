package htpasswd

import (
	"crypto/sha1" //nolint:gosec // htpasswd -s writes it
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"math/bits"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/GehirnInc/crypt"
	"github.com/GehirnInc/crypt/apr1_crypt"
	"github.com/GehirnInc/crypt/md5_crypt"
	"github.com/GehirnInc/crypt/sha256_crypt"
	"github.com/GehirnInc/crypt/sha512_crypt"
	"golang.org/x/crypto/bcrypt"
)

// The costliest hashes that are taken. One check of them takes seconds.
const (
	maxBcryptCost = 17 // as in htpasswd
	maxRounds     = 10_000_000
)

// A scheme is one way to hash a password.
type scheme struct {
	name     string
	prefixes []string
	// form matches what follows the prefix. A group, if it has one, is the cost.
	form                        *regexp.Regexp
	minCost, usualCost, maxCost int
	exponential                 bool // one more in cost doubles the work
	matches                     func(hash string, password []byte) bool
}

// schemes ends with DES, which has no prefix.
var schemes = sync.OnceValue(func() []*scheme {
	form := func(pattern string) *regexp.Regexp {
		return regexp.MustCompile("^" + strings.ReplaceAll(pattern, "#", "[./0-9A-Za-z]") + "$")
	}
	shaCrypt := func(name, prefix, digits string, hasher func() crypt.Crypter) *scheme {
		return &scheme{
			name: name, prefixes: []string{prefix}, form: form(`(?:rounds=([1-9]\d*)\$)?[^$=]{0,16}\$#` + digits),
			minCost: 1000, usualCost: 5000, maxCost: maxRounds, matches: matchesCrypt(hasher),
		}
	}
	md5Form := form(`[^$]{0,8}\$#{22}`)
	return []*scheme{
		{
			name: "bcrypt", prefixes: []string{"$2y$", "$2b$", "$2a$"}, form: form(`(\d\d)\$#{53}`),
			minCost: bcrypt.MinCost, maxCost: maxBcryptCost, exponential: true, matches: matchesBcrypt,
		},
		{name: "apr1", prefixes: []string{"$apr1$"}, form: md5Form, matches: matchesCrypt(apr1_crypt.New)},
		{name: "MD5 crypt", prefixes: []string{"$1$"}, form: md5Form, matches: matchesCrypt(md5_crypt.New)},
		shaCrypt("SHA-256 crypt", "$5$", "{43}", sha256_crypt.New),
		shaCrypt("SHA-512 crypt", "$6$", "{86}", sha512_crypt.New),
		{name: "SHA-1", prefixes: []string{"{SHA}"}, form: form(`[+/0-9A-Za-z]{27}=`), matches: matchesSHA1},
		{name: "salted SHA-1", prefixes: []string{"{SSHA}"}, form: form(`[+/0-9A-Za-z]{28,}=*`), matches: matchesSHA1},
		// The last character holds four bits.
		{name: "DES crypt", prefixes: []string{""}, form: form(`#{12}[.26AEIMQUYcgkosw]`), matches: matchesDES},
	}
})

// A costClass is shared by the hashes that take about as long to check.
type costClass struct {
	*scheme
	doublings int
}

var errUnknownScheme = errors.New("the password is not hashed in a known way; set it again with htpasswd -B")

// classify finds how a hash was made. An error shows nothing of it.
func classify(hash string) (costClass, error) {
	for _, s := range schemes() {
		for _, prefix := range s.prefixes {
			rest, found := strings.CutPrefix(hash, prefix)
			if !found {
				continue
			}
			groups := s.form.FindStringSubmatch(rest)
			if groups != nil {
				return s.classOf(strings.Join(groups[1:], ""))
			}
			if prefix != "" {
				return costClass{}, fmt.Errorf("the %s hash is cut short or damaged; set the password again with htpasswd -B", s.name)
			}
		}
	}
	return costClass{}, errUnknownScheme
}

// classOf takes the cost as the hash states it, if it does.
func (s *scheme) classOf(stated string) (costClass, error) {
	cost := s.usualCost
	if stated != "" {
		cost, _ = strconv.Atoi(stated) // a number that is too long gives the largest int
	}
	switch {
	case cost < s.minCost || cost > s.maxCost:
		return costClass{}, fmt.Errorf("the cost of a %s hash must be from %d to %d", s.name, s.minCost, s.maxCost)
	case s.exponential:
		return costClass{s, cost}, nil
	}
	return costClass{s, bits.Len(uint(cost))}, nil
}

func matchesBcrypt(hash string, password []byte) bool {
	return bcrypt.CompareHashAndPassword([]byte(hash), password) == nil
}

// matchesCrypt does without the library's Verify, which misreads a short salt that follows rounds=.
func matchesCrypt(hasher func() crypt.Crypter) func(hash string, password []byte) bool {
	return func(hash string, password []byte) bool {
		settings := hash[:strings.LastIndexByte(hash, '$')]
		computed, err := hasher().Generate(password, []byte(settings))
		return err == nil && subtle.ConstantTimeCompare([]byte(computed), []byte(hash)) == 1
	}
}

// matchesSHA1 takes whatever follows the digest for a salt.
func matchesSHA1(hash string, password []byte) bool {
	_, encoded, _ := strings.Cut(hash, "}")
	stored, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil {
		return false
	}
	computed := sha1.Sum([]byte(string(password) + string(stored[sha1.Size:]))) //nolint:gosec // as above
	return subtle.ConstantTimeCompare(computed[:], stored[:sha1.Size]) == 1
}

func matchesDES(hash string, password []byte) bool {
	return subtle.ConstantTimeCompare([]byte(desCrypt(password, hash[:2])), []byte(hash)) == 1
}
