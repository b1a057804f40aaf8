//go:build unix

package files_test

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestNothingHiddenIsServed(t *testing.T) {
	top := newFolder(t, map[string]string{
		"secret": "SECRET", "site-old/secret": "SECRET", "site/.env": "SECRET", "site/.git/config": "SECRET", "site/a/.htpasswd": "SECRET",
		"site/.well-known/.key": "SECRET", "site/.well-known-not/a": "SECRET", `site/back\slash`: "SECRET",
		"site/.well-known/security.txt": "open", "site/a/open.txt": "open",
	})
	for name, target := range map[string]string{
		"out": "../secret", "up": "..", "absolute": top.at("secret"), "sibling": "../site-old", "env": ".env", "git": ".git", "loop": "loop",
		"a/index.html": "../.env", "a/open.txt.gz": "../../secret", "a/open.txt.br": ".htpasswd",
		"inside": "a/open.txt", "inside-absolute": top.at("site/a/open.txt"), "folder": "a",
	} {
		top.link("site/"+name, target)
	}
	testenv.Must(t, syscall.Mkfifo(top.at("site/fifo"), 0o600))
	testenv.Must(t, syscall.Mkfifo(top.at("site/a/open.txt.zst"), 0o600))
	g := setUp(t).Start(`routes: [{files: %[1]q}, {match: {path_prefix: /s}, strip_prefix: true, files: %[1]q}]`, top.at("site"))
	for _, prefix := range []string{"", "/s"} {
		for _, target := range []string{
			"/../secret", "/%2e%2e/secret", "/..%2fsecret", "/a/..%2f..%2fsecret", "/%252e%252e/secret", `/..\secret`, "/..%5csecret", "/a%2Fopen.txt",
			"/a/open.txt%00", "/%00/../.env", "/%c0%ae%c0%ae/secret", "/" + top.at("secret"), "/back%5Cslash", "/" + strings.Repeat("a", 5000),
			"/.env", "/%2eenv", "//.env", "/.git/config", "/a/.htpasswd", "/.well-known/.key", "/.well-known/..%2f.env", "/.well-known-not/a",
			"/out", "/up/secret", "/absolute", "/sibling/secret", "/env", "/git/config", "/loop", "/a/", "/fifo", "/fifo/a",
		} {
			if r := rawGet(g, prefix+target); r.Status != http.StatusNotFound && r.Status != http.StatusBadRequest {
				t.Errorf("%.50s gave %d %q", prefix+target, r.Status, r.Body)
			}
		}
		for _, target := range []string{"/.well-known/security.txt", "/a/open.txt", "/%61/open%2Etxt", "/inside", "/inside-absolute", "/folder/open.txt"} {
			g.Get(prefix+target, "Accept-Encoding: br, zstd, gzip").Want(200, "open")
		}
	}
}

func TestRootThatBecomesAFIFO(t *testing.T) {
	top := newFolder(t, nil)
	g := setUp(t).Start("routes: {files: %q}", top.at("site"))
	g.Get("/a").WantStatus(404)
	testenv.Must(t, syscall.Mkfifo(top.at("site"), 0o600))
	g.Get("/b").WantStatus(404)
}

func TestUnreadableFileIsForbidden(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root reads every file")
	}
	root := newFolder(t, map[string]string{"a": "a"})
	testenv.Must(t, os.Chmod(root.at("a"), 0))
	setUp(t).Start("routes: {files: %q}", root).Get("/a").WantStatus(403)
}

func TestConfigMapVolume(t *testing.T) {
	root := newFolder(t, map[string]string{"..2027_01_01/index.html": "home", "..2027_01_01/.env": "secret", "..other/a": "secret"})
	for name, target := range map[string]string{"..data": "..2027_01_01", "index.html": "..data/index.html", "env": "..data/.env", "a": "..other/a"} {
		root.link(name, target)
	}
	g := setUp(t).Start("routes: {files: %q}", root)
	g.Get("/").Want(200, "home")
	for _, target := range []string{"/..data/index.html", "/env", "/a"} {
		g.Get(target).WantStatus(404)
	}
}

func TestGuardedFilesHaveNoOtherPath(t *testing.T) {
	root := newFolder(t, map[string]string{
		"index.html": "open", "open.txt": "open", "private/a.txt": "SECRET", "docs/index.html": "SECRET", "team/index.html": "SECRET",
		"report.csv": "SECRET", "report.csv.gz": "SECRET", "plan.html": "SECRET", "pay.html": "SECRET",
	})
	root.link("shortcut", "private")
	root.link("private/latest", "a.txt")
	s := setUp(t)
	for _, prefix := range []string{"", "/site"} {
		keys := "files: {root: '" + root.path + "', extensions: .html}"
		routes := "- {" + keys + "}\n"
		if prefix != "" {
			routes = "- {match: {path_prefix: /site}, strip_prefix: true, " + keys + "}\n"
		}
		const guard = ", auth: {api_keys: {keys: 0123456789abcdef}}}\n"
		routes += "- {match: {path_prefix: " + prefix + "/private}, rewrite: {prefix: /private}, " + keys + guard
		for _, path := range []string{"/docs/index.html", "/team/", "/report.csv", "/plan.html", "/pay"} {
			routes += "- {match: {path: " + prefix + path + "}, " + keys + guard
		}
		g := s.Start("routes:\n%s", routes)
		for _, target := range []string{
			"/private/a.txt", "//private/a.txt", "/%70rivate/a.txt", "/private%2Fa.txt", "/x/../private/a.txt", "/x/..%2Fprivate/a.txt", "/./private//a.txt",
			"/shortcut/a.txt", "//shortcut//a.txt", "/%73hortcut/latest", "/docs/", "/docs//", "/docs//index.html", "/team/index.html", "/report.csv.gz", "/plan", "/pay.html",
		} {
			if r := rawGet(g, prefix+target); r.Status < 400 {
				t.Errorf("%s gave %d %q", prefix+target, r.Status, r.Body)
			}
		}
		g.Get(prefix+"/").Want(200, "open")
		g.Get(prefix+"/private/latest", "X-API-Key: 0123456789abcdef").Want(200, "SECRET")
	}
}

func TestRewritesDoNotLeadIntoGuardedFiles(t *testing.T) {
	root := newFolder(t, map[string]string{"open.txt": "open", "private/a.txt": "SECRET", "private/shared/a.txt": "shared"})
	root.link("shortcut", "private")
	g := setUp(t).Start(`routes:
		- {match: {path_prefix: /private}, files: %[1]q, deny: 127.0.0.0/8}
		- {match: {path_prefix: /s}, strip_prefix: true, files: %[1]q}
		- {match: {path_regex: '^/r/(.*)'}, rewrite: {path: '/{{param 1}}'}, files: %[1]q}
		- {match: {path_prefix: /shared}, rewrite: {prefix: /private/shared}, files: %[1]q}`, root)
	for _, prefix := range []string{"/s", "/r"} {
		g.Get(prefix+"/open.txt").Want(200, "open")
		for _, target := range []string{"/private/a.txt", "//private//a.txt", "/%70rivate/a.txt", "/private/a%2etxt", "/private/%61.txt", "/shortcut/a.txt"} {
			if r := rawGet(g, prefix+target); r.Status < 400 {
				t.Errorf("%s gave %d %q", prefix+target, r.Status, r.Body)
			}
		}
	}
	g.Get("/shared/a.txt").Want(200, "shared")
}

func TestGuardHoldsHoweverItsRouteIsWritten(t *testing.T) {
	root := newFolder(t, map[string]string{"open.txt": "open", "private/a.txt": "SECRET"})
	const private = "- {match: {path_prefix: /private}, deny: 127.0.0.0/8, "
	for name, routes := range map[string]string{
		"final slash":     private + "files: '%[1]s/'}",
		"root of its own": private + "strip_prefix: true, files: '%[1]s/private'}",
		"limited site":    private + "files: %[1]q}\n- {files: %[1]q, rate_limit: 1000/s}",
		"guarded home":    private + "files: %[1]q}\n- {match: {path: /}, files: %[1]q, deny: 127.0.0.0/8}",
	} {
		t.Run(name, func(t *testing.T) {
			g := setUp(t).Start("routes:\n- {match: {path_prefix: /s}, strip_prefix: true, files: %[1]q}\n"+routes, root)
			g.Get("/s/open.txt").Want(200, "open")
			g.Get("/s/private/a.txt").WantStatus(404)
		})
	}
}

func TestOpenPagesOfAGuardedSite(t *testing.T) {
	root := newFolder(t, map[string]string{"index.html": "home"})
	g := setUp(t).Start(`routes:
		- {files: %[1]q, auth: {api_keys: {keys: 0123456789abcdef}}}
		- {match: {path: /}, files: %[1]q}
		- {match: {path_prefix: /login}, files: {root: %[1]q, fallback: /index.html}}`, root)
	g.Get("/").Want(200, "home")
	g.Get("/login/now").Want(200, "home")
	g.Get("/index.html").WantStatus(401)
}
