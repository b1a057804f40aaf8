package nginx_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/nginx"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// missingFile is how check speaks of the files that a test's configuration only names.
var missingFile = regexp.MustCompile(`no such file|cannot find the (file|path)|does not exist|is a directory|not a directory|file name too long`)

// importText imports a file, and checks the result.
func importText(t *testing.T, text string) (*nginx.Result, error) {
	t.Helper()
	dir := t.TempDir()
	result, err := nginx.Import(testenv.WriteFile(t, dir, "site.conf", text), dir)
	if err != nil {
		return nil, err
	}
	_, err = config.Load(testenv.WriteFile(t, dir, "fullbore.yaml", string(result.YAML)))
	if err == nil {
		return result, nil
	}
	for line := range strings.Lines(err.Error()) {
		if !missingFile.MatchString(line) {
			t.Fatalf("%v\n%s\n%s", err, text, result.YAML)
		}
	}
	return result, nil
}

func inServer(text string) string { return "server { listen 80; " + text + " }" }

func inLocation(text string) string {
	return inServer("location / { proxy_pass http://127.0.0.1:9000; " + text + " }")
}

// conversions are what no request of the side-by-side test can show. loss is a part of the only line reported, if any.
var conversions = []struct{ name, text, want, loss string }{
	{"tuning", "worker_processes 4; events { worker_connections 9; } http { sendfile on; include mime.types;" + inLocation("") + "}", "max_body: 1MiB", ""},
	{"weights", "upstream a { server h:1 weight=3; server h:2 down; server h:3 backup; }" + inServer("location / { proxy_pass http://a; }"),
		"{url: 'http://h:1', weight: 3}, {url: 'http://h:2', weight: 0}, {url: 'http://h:3', backup: true}]\n    balance: round_robin", ""},
	{"hash", "upstream a { hash $cookie_id consistent; server h:1; server h:2; }" + inServer("location / { proxy_pass http://a; }"), "hash_by: cookie:id", ""},
	{"retries", "upstream a { server h:1; server h:2; }" + inServer("proxy_next_upstream timeout http_503; location / { proxy_pass http://a; }"),
		"retry: {statuses: [503], on_timeout: true}", ""},
	{"unix socket", inServer("location /a/ { proxy_pass http://unix:/run/app.sock:/b/; }"), "rewrite: {prefix: /b, host: localhost}", ""},
	{"grpc", inServer("location /pkg.Greeter/ { grpc_pass h:50051; grpc_read_timeout 1h; }"), "grpc://h:50051", ""},
	{"unverified TLS", inServer("location / { proxy_pass https://h; }"), "insecure_skip_verify: true", ""},
	{"timeouts", inLocation("proxy_connect_timeout 2; proxy_read_timeout 1d;"), "timeouts: {connect: 2s, response: 24h, stream_idle: 24h}", ""},
	{"mirror", inServer("location / { mirror /m; proxy_pass http://a; } location = /m { internal; proxy_pass http://b$request_uri; }"), "mirror: b", ""},
	{"stream", "stream { server { listen 5432; proxy_pass db:5432; } }", "protocol: tcp, upstream: db-5432", ""},
	{"only IPv4", inServer(""), "listen: tcp4/:80", ""},
	{"only IPv6", "server { listen [::]:80; }", "listen: tcp6/:80", ""},
	{"ipv6only off", "server { listen [::]:80 ipv6only=off; }", "listen: :80", ""},
	{"one site without IPv6", "server { listen 80; listen [::]:80; } server { listen 80; server_name a; }", "{listener: http, host: a}", ""},
	{"stream on both", "stream { server { listen 1; listen [::]:1; proxy_pass a:1; } }", "listen: {address: ':1'", ""},
	{"outside address beside all", "server { listen 80; return 200 secret; } server { listen 192.0.2.1:80; }", "listen: 192.0.2.1:80", "another port"},
	{"status of a limit", "limit_req_zone $remote_addr zone=z:1m rate=5r/s;" + inLocation("limit_req zone=z;"), "where nginx gave 503", ""},
	{"server_tokens", inLocation("server_tokens off;"), "remove: [Server]", ""},
	{"guarded www.*", inServer("server_name a; return 204;") + inServer("server_name www.*; deny all;"), "respond: 503", "get 503"},
	{"IPv6", "server { listen 80; listen [::]:80; return 204; }", "listen: :80", ""},
	{"PROXY protocol", "server { listen 80 proxy_protocol; set_real_ip_from 10.0.0.0/8; real_ip_header proxy_protocol; }", "proxy_protocol: [10.0.0.0/8]", ""},
	{"jump by error_page", inServer("location / { error_page 418 = @a; return 418; } location @a { proxy_pass http://a; }"), "upstream: a", ""},
	{"environment", "server { set $d $; return 200 '${d}{HOME}'; }", "$${HOME}", ""},
	{"satisfy any", inLocation("satisfy any; deny all; auth_basic x; auth_basic_user_file users;"), "users_file: users", ""},
	{"cache", inLocation("proxy_cache c; proxy_cache_lock on; proxy_cache_bypass $http_upgrade;"), "cache: true", ""},
	{"cache with a time", "proxy_cache_path /c keys_zone=c:1m; proxy_cache c;" +
		inLocation("proxy_cache_valid 200 302 10m; proxy_cache_key $scheme${host}$request_uri;"), "cache: {default_ttl: 10m}", ""},

	{"cache with two times", inLocation("proxy_cache c; proxy_cache_valid 404 1m; proxy_cache_valid 1h;"), "default_ttl: 1h", "one time for all"},
	{"cache behind files", inServer("root /srv; location / { try_files $uri @a; } location @a { proxy_pass http://a; proxy_cache c; proxy_cache_valid 1h; }"),
		"cache: true", "hide changes"},
	{"stale responses", inLocation("proxy_cache c; proxy_cache_use_stale error;"), "cache: true", "stale-if-error"},
	{"unknown", inLocation("\nfrobnicate\non;"), "upstream:", ":2: frobnicate: the gateway has no counterpart"},
	{"no proxy_params", inLocation("include proxy_params;"), "X-Real-IP", "Debian's is taken"},
	{"no fastcgi_params", inServer("root /srv; location / { include uwsgi_params; }"), "respond: 503", "get 503"},
	{"no include", inLocation("include rules.conf;"), "respond: 503", "may hold access rules"},
	{"Lua", inLocation("access_by_lua_block {\n if x then return {} end\n}"), "respond: 503", ":1: access_by_lua_block"},
	{"other real_ip_header", inLocation("set_real_ip_from 10.0.0.1; deny 192.0.2.1;"), "respond: 503", "not from x-real-ip"},
	{"lost header", inLocation("proxy_set_header X-Who $ssl_client_s_dn;"), "remove: [X-Who]", "X-Client-Subject"},
	{"forged scheme", inLocation("if ($http_x_forwarded_proto != https) { return 301 https://$host$request_uri; }"), "respond: 503", "trusted_proxies"},
	{"guarded stream", "stream { server { listen 1; deny all; proxy_pass a:1; } server { listen 2; proxy_pass b:1; } }", "address: 'tcp4/:2'", "left closed"},
	{"local beside public", "server { listen 80; } server { listen 127.0.0.1:80; return 200 secret; }", "respond: 404", "move it to another port"},
	{"delay", "limit_req_zone $remote_addr zone=z:1m rate=5r/s;" + inLocation("limit_req zone=z burst=9;"), "{rate: 5/s, burst: 10}", "not delayed"},
	{"maintenance", inLocation("root /srv; if (-f $document_root/maintenance.html) { return 503; }"), "upstream:", "no longer starts maintenance"},
	{"other test for a file", inLocation("if (-f /srv/locked) { return 403; }"), "respond: 503", "get 503"},
	{"guarded error page", inServer("root /none; location / { error_page 404 /a/b.html; } location /a { allow ::1; deny all; }"),
		"- files: /none\n", "would show it to anyone"},
	{"page for the refused", inServer("root /none; allow ::1; deny all; error_page 403 404 /b.html;"), "error_pages: {404: /none/b.html}", ""},
	{"log of stream", "stream { access_log /s.log; } http { access_log /h.log;" + inServer("") + "}", "access_log: /h.log", ""},
	{"URL in a query", inServer("return 302 /login?next=$request_uri;"), "/login?next={{path_and_query}}'", ""},
	{"URL before the query", inLocation("rewrite ^ /a?u=$request_uri break;"), "/a?u={{path_and_query}}&{{query}}'", ""},
	{"circles", inServer("location / { rewrite ^ /a last; }"), "respond: 503", "circles"},
}

func TestConversions(t *testing.T) {
	t.Parallel()
	for _, c := range conversions {
		t.Run(c.name, func(t *testing.T) {
			result, err := importText(t, c.text)
			testenv.Must(t, err)
			if !strings.Contains(string(result.YAML), c.want) {
				t.Errorf("want %q in\n%s", c.want, result.YAML)
			}
			if len(result.Losses) != min(len(c.loss), 1) || !strings.Contains(fmt.Sprint(result.Losses), c.loss) {
				t.Errorf("losses are %q, want %q", result.Losses, c.loss)
			}
		})
	}
}

func TestCacheIsLeftOutWhereItCouldMixUpUsers(t *testing.T) {
	t.Parallel()
	for text, losses := range map[string]int{
		"proxy_cache_key $host$request_uri$cookie_user;": 1,
		"proxy_cache_bypass $http_upgrade $cookie_id;":   1,
		"proxy_no_cache $http_authorization;":            1,
		"proxy_no_cache 1;":                              1,
		"proxy_cache $zone;":                             1,
		"proxy_cache off;":                               0,
		"proxy_buffering off;":                           0,
	} {
		result, err := importText(t, "proxy_cache c;"+inLocation(text))
		testenv.Must(t, err)
		if _, routes, _ := strings.Cut(string(result.YAML), "routes:"); strings.Contains(routes, "cache:") || len(result.Losses) != losses {
			t.Errorf("%s gives\n%s", text, result.YAML)
		}
	}
}

func TestFilesThatNginxRefuses(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"":                                          "has no server",
		"server {\n root /a\n deny all;\n}":         "site.conf:2: root has too many arguments",
		"server {\n listen 80;\n":                   "site.conf:2: the file ends inside a block",
		"server {}\n}\nserver { deny all; }":        "site.conf:1: a } that closes no block",
		"server {}\nsendfile on":                    "site.conf:2: the file ends inside this directive",
		"server {\n return 200 'a;\n}":              "site.conf:2: ",
		"location / {}":                             "it belongs in a server block",
		"server { location /a {}\nlocation /a {} }": "site.conf:2: location /a is already defined",
		"\ninclude site.conf;":                      "site.conf:2: this include makes a loop",
		strings.Repeat("a {", 1<<20):                "nested more than",
	} {
		_, err := importText(t, text)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q: got %v, want %q", text, err, want)
		}
	}
}

func TestFileAsWindowsSavesIt(t *testing.T) {
	t.Parallel()
	const text = "# caf\xe9\nserver {\n  location / {\n    limit_rate 1;\n    proxy_pass http://a;\n  }\n}\n"
	clean, err := importText(t, text)
	testenv.Must(t, err)
	saved, err := importText(t, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"))
	testenv.Must(t, err)
	if string(saved.YAML) != string(clean.YAML) || !strings.Contains(string(saved.YAML), "site.conf:4: limit_rate") {
		t.Errorf("got\n%s\nwant\n%s", saved.YAML, clean.YAML)
	}
}

// The guide's first YAML block is what its first nginx block gives.
func TestGuideShowsARealImport(t *testing.T) {
	t.Parallel()
	guide := testenv.ReadFile(t, "../../../docs/nginx.md")
	block := func(language string) string {
		return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(guide)[1]
	}
	result, err := importText(t, block("nginx"))
	testenv.Must(t, err)
	if string(result.YAML) != block("yaml") {
		t.Errorf("docs/nginx.md should show\n%s", result.YAML)
	}
}

// nginx runs with these files, and the gateway would not.
func TestFilesThatCheckWouldRefuse(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testenv.WriteFile(t, dir, "users", "ann:{PLAIN}secret\n")
	site := inServer("root .; error_page 404 /none.html;\nlocation /staff { auth_basic x; auth_basic_user_file users; }")
	result, err := nginx.Import(testenv.WriteFile(t, dir, "site.conf", site), dir)
	testenv.Must(t, err)
	_, err = config.Load(testenv.WriteFile(t, dir, "fullbore.yaml", string(result.YAML)))
	testenv.Must(t, err)
	if len(result.Losses) != 2 || result.Losses[0].Closes || !result.Losses[1].Closes || strings.Contains(string(result.YAML), "secret") {
		t.Errorf("got\n%s", result.YAML)
	}
}

// An nginx built from source has html beside conf.
func TestRootsAreReadFromThePrefix(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testenv.WriteFile(t, dir, "html/index.html", "")
	result, err := nginx.Import(testenv.WriteFile(t, dir, "conf/nginx.conf", "http {"+inServer("root html;")+"}"), dir)
	testenv.Must(t, err)
	if !strings.Contains(string(result.YAML), "files: html\n") {
		t.Errorf("got\n%s", result.YAML)
	}
}

func TestFolderThatOnlyNginxCanList(t *testing.T) {
	t.Parallel()
	if os.Geteuid() <= 0 {
		t.Skip("skipped: this user can list any folder")
	}
	dir := t.TempDir()
	testenv.Must(t, os.Mkdir(filepath.Join(dir, "rules"), 0))
	result, err := nginx.Import(testenv.WriteFile(t, dir, "site.conf", inLocation("include rules/*.conf;")), dir)
	testenv.Must(t, err)
	if len(result.Losses) != 1 || !result.Losses[0].Closes {
		t.Errorf("got\n%s", result.YAML)
	}
}
