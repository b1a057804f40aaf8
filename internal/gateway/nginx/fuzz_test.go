package nginx_test

import (
	"flag"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

var mutations = flag.Int("mutations", 150, "how many files TestOddArgumentsStillPassCheck imports")

func samples(t testing.TB) (texts []string) {
	for _, c := range conversions {
		texts = append(texts, c.text)
	}
	paths, err := filepath.Glob("testdata/*.txtar")
	testenv.Must(t, err)
	for _, path := range paths {
		for _, file := range txtar.Parse([]byte(testenv.ReadFile(t, path))).Files {
			if strings.HasSuffix(file.Name, ".conf") {
				texts = append(texts, placeholder.ReplaceAllString(string(file.Data), "127.0.0.1:8000"))
			}
		}
	}
	return texts
}

// Whatever is imported, the result passes check.
func FuzzImport(f *testing.F) {
	for _, text := range samples(f) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !strings.Contains(text, "include") { // which would read this machine's files
			_, _ = importText(t, text)
		}
	})
}

var oddArguments = []string{
	`""`, `" "`, `"a b"`, `"/a b "`, `"/{x}/"`, `"{{host}}"`, `"/${1}x"`, `"a\nb"`, "/a*", "/a//b/", "/a/../b", "/a%zz/", "/a?b#c", "/é/", "/", "0", "-1",
	"99999999999999999999", "false", "null", "~", "$1", "/$2?$args", "$uri", "$uri/", "$host", "$request_uri", "$http_x", "$is_args", "$cookie_a", "$",
	"http://", "http://a:0", "https://$host:x", "http://[::1]:1/", "http://a/$uri?", "@x", "=404", "=", "Host", "Content-Length", "Location", "::1", "*.a", "off",
}

// The fuzzer's bytes seldom get past the parser, so this swaps whole arguments.
func TestOddArgumentsStillPassCheck(t *testing.T) {
	t.Parallel()
	texts := samples(t)
	argument := regexp.MustCompile(`[^\s;{}"'()]+( \{|;|\)| [^\s;{}]+;)`)
	for seed := range uint64(*mutations) {
		random := rand.New(rand.NewPCG(seed, 0))
		text := strings.ReplaceAll(texts[len(texts)-1-random.IntN(1+random.IntN(len(texts)))], "include", "index")
		text = argument.ReplaceAllStringFunc(text, func(found string) string {
			word := found[:strings.IndexAny(found, " ;)")]
			isName := !strings.ContainsAny(word, "/$.:=-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")
			if isName || random.IntN(8) > 0 {
				return found
			}
			return oddArguments[random.IntN(len(oddArguments))] + found[len(word):]
		})
		t.Run("", func(t *testing.T) { _, _ = importText(t, text) })
	}
}
