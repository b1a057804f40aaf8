package urllist

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/fullbore-go/fullbore/internal/input/table"
)

const home, tea = "https://a.test/", "https://a.test/tea/"

func (n *notes) want(t *testing.T, what string, found []string, problems ...string) {
	t.Helper()
	if !slices.Equal(n.found, found) || !slices.EqualFunc(n.problems, problems, strings.Contains) {
		t.Errorf("%.200q: found %q, with problems %q", what, n.found, n.problems)
	}
}

// readWith reads a text as a file and as a pipe, whole and byte by byte, and wants the same of each.
func readWith(t *testing.T, r Reader, text string, found []string, problems ...string) {
	t.Helper()
	for _, read := range []func(*Reader, string, io.Reader) error{(*Reader).Read, (*Reader).ReadStream} {
		for _, from := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			n, reader := new(notes), r
			reader.Sink = n
			if err := read(&reader, "f", from); err != nil {
				n.problems = append(n.problems, err.Error())
			}
			n.want(t, text, found, problems...)
		}
	}
}

func TestURLColumnIsTheOneThatHoldsURLs(t *testing.T) {
	for _, csv := range []string{
		"Page,Full URL,Views\nHome,H,5\n\"Tea, green\",T,3\n",
		"Report, March\n,,\nPAGE;FULL URL;CTR, %\r\nHome;H;5,1\r\n;;\r\nTea;T;3,2\r\n",
		"# ----\n# Pages\n\nLink\tAddress\tHref\nHome\t1 Main St\tH\nTea\t2 Main St\tT\n",
		"Page,Full URL,Referrer\n/,H,https://b.test/\n/tea/,T,\n",
		"Address,Canonical Link,Redirect URL\nH,T,\nT,T,H\n",
		"sep=|\nTitel|Adresse\nStart|H\n# weg|T\n#1 Tee|T\n",
		"Details,,Values\n#,Page,Views\n1,H,5\n2,T,3\n",
		"note,url,method\n\"two\nlines\",H,GET\n,T,GET\n",
		"7;H\n8;T\n",
		"Shop / pages\nDatum/Zeit;URL\n1;H\n2;T\n",
	} {
		readWith(t, Reader{}, strings.NewReplacer(",H", ","+home, ";H\n", ";"+home+"\n", ";H;", ";"+home+";", "\tH\n", "\t"+home+"\n", "|H", "|"+home, "\nH,", "\n"+home+",",
			",T", ","+tea, ";T", ";"+tea, "\tT", "\t"+tea, "|T", "|"+tea, "\nT,", "\n"+tea+",").Replace(csv), []string{home, tea})
	}
}

func TestFlagsDecideAFileThatReadsInTwoWays(t *testing.T) {
	const pair = "from,to\n" + home + "," + tea
	readWith(t, Reader{Column: "TO"}, pair, []string{tea})
	readWith(t, Reader{Column: "1"}, pair, []string{home})
	readWith(t, Reader{Column: "3"}, pair, nil, `no column "3"`)
	readWith(t, Reader{CSV: table.Format{Separator: ','}}, home+",5", []string{home})
	readWith(t, Reader{CSV: table.Format{Separator: table.OneColumn}}, "Pages, March\n"+a, []string{a})
	readWith(t, Reader{CSV: table.Format{Header: 2}}, "Site,"+home+"\nSeite,Klicks\n"+tea+",3", []string{tea})
	readWith(t, Reader{}, "Seite;CTR, %\n"+tea+";3,5", nil, "--csv-separator comma, or --csv-separator semicolon")
}

func TestBadRowsAreNamedAndTheRestGoOn(t *testing.T) {
	readWith(t, Reader{}, "name,url\n\nok,"+home+"\n5\" disk,"+tea+"\nnone,\nok,"+tea+"\n\"open,"+tea+"\nok,"+tea, []string{home, tea},
		`f:4: bare "`, "f:5: not a URL", "f:7: a quote opens here")
}

func TestSitemapAmongStrayBytes(t *testing.T) {
	const declared = `<?xml version="1.0" encoding="UTF-8"?>` + "\n"
	const warning = "<br />\n<b>Warning</b>:  Undefined index in <b>/var/www/a.php</b> on line <b>3</b> & <br />\n"
	for _, around := range [][2]string{
		{"\t" + declared, ""},
		{"\n\ufeff\ufeff \r\n" + declared, "\n<!-- Cached by a plugin -- 0.2 s -->"},
		{strings.Repeat(warning, 30) + declared, warning + "</body>"},
		{"\nDeprecated: Creation of a property in /var/www/a.php on line 3\n" + declared, "0"},
		{"\x00\xa0?>" + declared + warning, "\x00\x00\xff<script>if (a < b) {}</script>"},
	} {
		readWith(t, Reader{}, around[0]+urlset(home, tea)+around[1], []string{home, tea})
	}
	readWith(t, Reader{}, zipped(urlset(home, tea))+"\n", []string{home, tea})
	readWith(t, Reader{}, zipped(urlset(home, tea))+"<!-- served from the cache -->", []string{home, tea})
	readWith(t, Reader{}, declared+urlset(home)+"\n"+declared+urlset(tea, ""), []string{home, tea}, "f:5: the entry has no <loc>")
}

func TestEachEntryWithoutALocIsReported(t *testing.T) {
	readWith(t, Reader{}, "\n<sitemapindex>\n<sitemap><lastmod>2020</lastmod></sitemap>\n<sitemap>"+home+"</sitemap>\n<sitemap><loc> </loc></sitemap>\n</sitemapindex>",
		nil, "f:3: the entry has no <loc>", "f:4: ", "f:5: ")
	readWith(t, Reader{}, "<urlset><url/><loc>"+home+"</loc><url><LOC>"+tea+"</LOC></url></urlset>", []string{tea}, "no <loc>", "no <loc>")
}

func TestRelativeURLsAreResolvedAgainstTheFetchedFile(t *testing.T) {
	n, s := new(notes), &site{fetches: map[URL]int{}, files: map[URL]string{
		home + "robots.txt":     "Sitemap: /maps/index.xml # all\nSitemap: list.txt",
		home + "maps/index.xml": index("pages.xml", "empty.xml"),
		home + "maps/pages.xml": urlset("/tea/", "../é|x", "//a.test/", "?p=2", "//b.test/", "mailto:a@a.test"),
		home + "maps/empty.xml": "\n",
		home + "list.txt":       "/last\nwords",
	}}
	if err := (&Reader{Sink: n, Fetch: s.fetch}).ReadURL(home + "robots.txt"); err != nil || len(n.skipped) != 1 {
		t.Errorf("%v, and skipped %q", err, n.skipped)
	}
	n.want(t, "robots.txt", []string{tea, home + "%C3%A9|x", home, home + "maps/pages.xml?p=2", home + "last"},
		"pages.xml:6: not a URL", "empty.xml: it is empty", "list.txt:2: not a URL")
}

func TestKeyThatMayMeanAnActionIsABadLine(t *testing.T) {
	for _, keys := range []string{
		`"method":"PURGE"`, `"Method":"FASTLYPURGE"`, `"acton":"purge"`, `"actions":["purge"]`, `"op":"Invalidate"`, `"purge":true`,
		`"acton":"warm"`, `"nodez":["10.0.0.5"]`, `"header":{"A":"b"}`,
	} {
		readWith(t, Reader{}, `{"url":"`+home+`",`+keys+"}", nil, "f:1: unknown key")
	}
	readWith(t, Reader{}, `{"url":"`+home+`","method":"GET","hits":3,"notes":"x","section":"y","error":"purge"}`, []string{home})

	n, _ := read("f", strings.NewReader(index(tea)), map[URL]string{tea: `{"url":"` + home + `","action":"purge"}`})
	n.want(t, "a fetched task", nil, "cannot choose the action")
}

func TestEntriesBelowUnclosedMarkupAreRead(t *testing.T) {
	first := "<urlset><url><loc>" + home + "</loc>"
	second := "<url><loc>" + tea + "</loc><image:image><image:loc>" + home + "a.png</image:loc><url>x</url></image:image></url></urlset>"
	for _, between := range []string{"</url><b>Notice</b>: no index<br>", "</url><p>", ""} {
		readWith(t, Reader{}, first+between+second, []string{home, tea})
	}
}

func TestPurgeInsideAnUnknownKeyIsABadLine(t *testing.T) {
	for _, keys := range []string{`"options":{"action":"purge"}`, `"steps":["PURGE"]`, `"flags":{"purge":true}`} {
		readWith(t, Reader{}, `{"url":"`+home+`",`+keys+"}", nil, "f:1: unknown key")
	}
	readWith(t, Reader{}, `{"url":"`+home+`","tags":["clear","The Purge"]}`, []string{home})
}
