package urllist

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

type notes struct{ found, problems, skipped []string }

func (n *notes) Found(e *Entry) error {
	n.found = append(n.found, string(e.URL)+map[bool]string{true: " (foreign)"}[e.Foreign])
	return nil
}

func (n *notes) Problem(place string, err error) {
	n.problems = append(n.problems, place+": "+err.Error())
}
func (n *notes) Ignored(string, string)  {}
func (n *notes) Heading(string, string)  {}
func (n *notes) Skipped(_ string, u URL) { n.skipped = append(n.skipped, string(u)) }

// A site serves files from memory, and counts how often each is fetched.
type site struct {
	files   map[URL]string
	fetches map[URL]int
}

func (s *site) fetch(u URL, _ bool) (io.ReadCloser, URL, error) {
	text, ok := s.files[u]
	s.fetches[u]++
	if !ok {
		return nil, "", errors.New("status 404")
	}
	return io.NopCloser(strings.NewReader(text)), u, nil
}

func read(name string, from io.Reader, files map[URL]string, allow ...string) (*notes, *site) {
	n, s := new(notes), &site{files, map[URL]int{}}
	if err := (&Reader{Sink: n, Fetch: s.fetch, AllowHosts: allow}).Read(name, from); err != nil {
		n.problems = append(n.problems, err.Error())
	}
	return n, s
}

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.String()
}

func index(urls ...string) string {
	return "<sitemapindex><sitemap><loc>" + strings.Join(urls, "</loc></sitemap>\n<sitemap><loc>") + "</loc></sitemap></sitemapindex>"
}

func urlset(urls ...string) string {
	return "<urlset><url><loc>" + strings.Join(urls, "</loc></url>\n<url><loc>") + "</loc></url></urlset>"
}

const a, b = "https://a.test/x,y?q=1&r=2", "https://a.test/a%20b/%C3%A9"

func TestEveryFormGivesTheSameURLs(t *testing.T) {
	const written = "https://A.test:443/a b/é#top"
	list := a + "\n" + written + "\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(list)
	files := map[URL]string{"https://a.test/1.xml.gz": zipped(urlset(a)), "https://a.test/2.txt": written}
	for name, text := range map[string]string{
		"clean": list, "no last newline": strings.TrimSpace(list), "BOM": "\ufeff" + list, "UTF-16": wide, "gzip": zipped(list),
		"CRLF": strings.ReplaceAll(list, "\n", "\r\n"), "CR": strings.ReplaceAll(list, "\n", "\r"),
		"untidy":   "\n# pages\n  " + a + " \t\n\n,,\n\"" + written + "\"\n",
		"title":    "Pages to warm in March\n" + list,
		"heading":  "URL\n" + list,
		"brackets": "<" + a + ">\n'" + written + "',\n",
		"CSV":      "Export of 3 March\nreferrer,URL,note\nhttps://other.test/,\"" + a + "\",\"two\nlines\"\n," + written + ",\n",
		"unnamed":  "Top pages,Clicks\n\"" + a + "\",12\n" + written + ",3\n",
		"semis":    "hits;url\n7;" + a + "\n8;" + written + "\n",
		"titled":   "Sitemap: March\npage,url\nHome,\"" + a + "\"\n{draft} Allow: all," + written + "\n",
		"short":    "url,note\n\"" + a + "\"\n" + written + ",new\n",
		"late":     "from,url\nnone,\nhttps://other.test/,\"" + a + "\"\nhttps://other.test/," + written + "\n",
		"tabs":     a + "\t200\n" + written + "\t200\n",
		"bare.csv": "\"" + a + "\",1\n" + written + ",2\n",
		"JSON":     `{"url": "` + a + `", "hits": 3}` + "\n" + `{"url": "` + written + `"}`,
		"sitemap": `<?xml version="1.0" encoding="UTF-8"?><urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
			<url><loc> https://a.test/x,y?q=1&amp;r=2 </loc><image:image><image:loc>https://a.test/i.png</image:loc></image:image></url>
			<url><loc><![CDATA[` + written + `]]></loc></url></urlset>`,
		"Latin-2":   `<?xml version="1.0" encoding="ISO-8859-2"?>` + urlset(a, "https://a.test/a b/\xe9"),
		"Shift_JIS": `<?xml version="1.0" encoding="Shift_JIS"?><!-- ` + "\x93\xfa" + ` -->` + urlset(a, "https://a.test/a b/%C3%A9"),
		"Latin-1":   `<?xml version="1.0" encoding="ISO-8859-1"?>` + urlset(a, "https://a.test/a b/\xe9"),
		"index":     index("https://a.test/1.xml.gz", "https://a.test/2.txt"),
		"robots":    "User-agent: *\nDisallow: /admin\nCrawl-delay: 1\nSitemap: https://a.test/1.xml.gz\nsitemap:https://a.test/2.txt # news\n",
	} {
		for _, from := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			if n, _ := read(name, from, files); !slices.Equal(n.found, []string{a, b}) || n.problems != nil {
				t.Errorf("%s: found %q, with problems %q", name, n.found, n.problems)
			}
		}
	}
}

func TestURLsAreSpelledAsABrowserWould(t *testing.T) {
	for text, want := range map[string]URL{
		"HTTP://Bücher.test":              "http://xn--bcher-kva.test/",
		"http://a.test:8080?x='<y>' z":    "http://a.test:8080/?x=%27%3Cy%3E%27%20z",
		`http://a.test/a/./b/%2E./{c}\d?`: "http://a.test/a/%7Bc%7D/d?",
		"http://[::1]/%2F%zz/..":          "http://[::1]/",
	} {
		if got, err := ParseURL(text); got != want {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
}

func TestBadLinesAreNamedAndTheRestGoOn(t *testing.T) {
	text := "www.a.test/x\r\n" + a + "\r\nnonsense\r\nhttps://me:secret@a.test/\r\n{\"url\": 5}\r\n" + strings.Repeat("x", 200_000) + "\r\n" + b
	n, _ := read("f", strings.NewReader(text), nil)
	wants := []string{"f:1: not a URL", "f:3: not a URL", "f:4: the URL holds credentials", `f:5: "url" cannot be`, "f:6: the line is longer"}
	if !slices.Equal(n.found, []string{a, b}) || !slices.EqualFunc(n.problems, wants, strings.HasPrefix) {
		t.Errorf("found %q, with problems %q", n.found, n.problems)
	}
}

func TestNoURLIsChangedOrDroppedInSilence(t *testing.T) {
	for text, want := range map[string]string{
		"url,hits\n" + a + ",3\n":            "f:2: the row has more cells",
		a + " " + b:                          "f:1: a tab, a line break or another URL",
		"Pages to warm, March\n" + a:         "f: line 2: the file can be read in two ways; give --csv-separator comma, or --csv-separator none",
		"url,hits\na.test/x,3":               "f:2: not a URL",
		"PURGE " + b:                         "f:1: not a URL",
		"from,to\n" + b + "," + b:            "f: the URLs can be in column 1 (from) or 2 (to); give --csv-column",
		"Page,Referrer\n/tea/," + b:          "f: the URLs can be in column 2 (Referrer) or 1 (Page)",
		"url,action\n" + b + ",purge":        "f:2: a CSV file gives only URLs",
		urlset("/tea/"):                      "f:1: a path names no host",
		`["` + b + `","` + b + `"]`:          "f: this is a JSON array",
		"[\n  {\n  \"url\": \"" + a + "\"\n": "f: this is a JSON array",
		"{\"url\": \"http://a.test/\xe9\"}":  "f:1: the URL is not UTF-8",
		"a.test\n":                           "f:1: not a URL",
	} {
		if n, _ := read("f", strings.NewReader(text), nil); n.found != nil || len(n.problems) != 1 || !strings.HasPrefix(n.problems[0], want) {
			t.Errorf("%q: found %q, with problems %q", text, n.found, n.problems)
		}
	}
	const session = "https://a.test/x;jsessionid=1"
	if n, _ := read("f.csv", strings.NewReader(session), nil); n.found != nil || len(n.problems) != 1 || !strings.Contains(n.problems[0], "--csv-separator none") {
		t.Errorf("found %q, with problems %q", n.found, n.problems)
	}
	if n, _ := read("f", strings.NewReader(session+"\nAllow: x\nwhat\n"), nil); !slices.Equal(n.found, []string{session}) || len(n.problems) != 2 {
		t.Errorf("found %q, with problems %q", n.found, n.problems)
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestSourcesWithoutEndOrSenseAreRefused(t *testing.T) {
	chain := map[URL]string{}
	for i := range 9 {
		chain[URL(fmt.Sprint("https://a.test/", i))] = index(fmt.Sprint("https://a.test/", i+1))
	}
	defer func(limit int) { maxExpanded = limit }(maxExpanded)
	maxExpanded = 2 << 20
	bomb := zipped("# ") + strings.Repeat(zipped(strings.Repeat("x", 1<<20)), 3)
	for want, from := range map[string]io.Reader{
		"nested more than 5 deep":          strings.NewReader(index("https://a.test/0")),
		"larger than the limit of 256":     strings.NewReader(bomb),
		"a tag or text is longer":          io.MultiReader(strings.NewReader("<urlset><url><loc>"), endless('x')),
		"nested more than 64":              strings.NewReader("<urlset>" + strings.Repeat("<a>", 100)),
		"line 2: the XML is broken":        strings.NewReader(urlset(a, b)[:90]),
		"it starts with <html>":            strings.NewReader("<!doctype html>\n<html><body>Sign in"),
		"this is not text":                 strings.NewReader("h\x00t\x00t\x00p\x00"),
		"it holds no URL":                  strings.NewReader("some\nwords\n"),
		"names no sitemap":                 strings.NewReader("User-agent: *\nAllow: /\n"),
		"f:1: https://a.test/lost: status": strings.NewReader(index("https://a.test/lost")),
	} {
		if n, _ := read("f", from, chain); !strings.Contains(strings.Join(n.problems, "\n"), want) {
			t.Errorf("wanted %q, got %q", want, n.problems)
		}
	}
}

func TestIndexThatNamesItselfIsReadOnce(t *testing.T) {
	const self, pages = "https://a.test/index.xml", "https://a.test/pages.xml"
	n, s := read("f", strings.NewReader(index(self)), map[URL]string{self: index(self, pages, pages), pages: urlset(a)})
	if !slices.Equal(n.found, []string{a}) || n.problems != nil || s.fetches[self] != 1 || s.fetches[pages] != 1 {
		t.Errorf("found %q with %q, in the fetches %v", n.found, n.problems, s.fetches)
	}
}

func TestOtherHostsAreSkippedUnlessAllowed(t *testing.T) {
	const other = "https://b.test/"
	if n, _ := read("f", strings.NewReader(urlset(a, other)), nil); !slices.Equal(n.found, []string{a}) || !slices.Equal(n.skipped, []string{other}) {
		t.Errorf("found %q and skipped %q", n.found, n.skipped)
	}
	if n, _ := read("f", strings.NewReader(urlset(a, other)), nil, "B.test"); !slices.Equal(n.found, []string{a, other + " (foreign)"}) {
		t.Errorf("found %q", n.found)
	}
}

func FuzzReader(f *testing.F) {
	for _, seed := range []string{a, urlset(a), "url,n\n\"" + a + "\",1", `{"url":"` + b + `","nodes":["x"]}`, "Sitemap: " + a, zipped(b)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		n, _ := read("f", strings.NewReader(text), nil)
		for _, found := range n.found {
			found = strings.TrimSuffix(found, " (foreign)")
			if again, err := ParseURL(found); string(again) != found && len(found) < maxURL {
				t.Errorf("%q reads back as %q, %v", found, again, err)
			}
			if strings.ContainsFunc(found, func(r rune) bool { return r <= ' ' || r > '~' }) {
				t.Errorf("%q cannot stand in a request", found)
			}
		}
	})
}
