package warmrun

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testenv"
	"github.com/fullbore-go/fullbore/internal/warm"
)

const varnishConfig = `vcl 4.1;
backend origin { .host = "%s"; .port = "%s"; }
sub vcl_recv {
	if (req.method == "PURGE" && req.url != "/passed") { return (purge); }
	if (req.method == "PURGE") { return (pass); }
}
`

// The module's one-line form crashes nginx 1.22, so purges go to a named location.
const nginxConfig = `load_module %s;
daemon off; master_process off; pid nginx.pid; error_log stderr; %s
events {}
http {
	access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	proxy_cache_path cache keys_zone=pages:1m;
	server {
		listen %s;
		proxy_cache pages; proxy_cache_key $host$request_uri; add_header X-Cache-Status $upstream_cache_status;
		location / { error_page 418 = @purge; if ($request_method = PURGE) { return 418; } proxy_pass http://%[4]s; }
		location = /passed { proxy_pass http://%[4]s; }
		location @purge { proxy_cache_purge pages $host$request_uri; }
	}
}
`

func startCache(t *testing.T, address, config string, command func(dir, file string) *exec.Cmd) {
	dir := t.TempDir()
	file := filepath.Join(dir, "config")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := command(dir, file)
	if cmd.Stderr = t.Output(); cmd.Start() != nil {
		t.Fatal("cannot start", cmd)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Signal(os.Interrupt), cmd.Wait() })
	testenv.Eventually(t, "the cache listens", func() bool {
		c, err := net.Dial("tcp", address)
		return err == nil && c.Close() == nil
	})
}

var caches = map[string]func(t *testing.T, address, origin string){
	"varnish": func(t *testing.T, address, origin string) {
		program := testenv.Program(t, "varnishd")
		host, port, _ := net.SplitHostPort(origin)
		startCache(t, address, fmt.Sprintf(varnishConfig, host, port), func(dir, file string) *exec.Cmd {
			return exec.Command(program, "-F", "-j", "none", "-T", "none", "-n", filepath.Join(dir, "work"), "-a", address, "-f", file,
				"-s", "malloc,16m", "-p", "thread_pool_min=10", "-p", "vsl_space=1m")
		})
	},
	"nginx": func(t *testing.T, address, origin string) {
		program, module, user := testenv.Program(t, "nginx"), testenv.File(t, "/usr/lib/nginx/modules/ngx_http_cache_purge_module.so"), ""
		if os.Geteuid() == 0 {
			user = "user root;"
		}
		startCache(t, address, fmt.Sprintf(nginxConfig, module, user, address, origin), func(dir, file string) *exec.Cmd {
			return exec.Command(program, "-p", dir, "-e", "stderr", "-c", file)
		})
	},
}

// newVisitor returns a function that gets a page, under another Host if one is given.
func newVisitor(t *testing.T) func(url, host string) string {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}
	return func(url, host string) string {
		request, _ := http.NewRequest(http.MethodGet, url, nil)
		request.Host = host
		reply, err := client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		body, _ := io.ReadAll(reply.Body)
		return string(body)
	}
}

func TestRealCaches(t *testing.T) {
	for name, start := range caches {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			origin := newRecorder(t, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Cache-Control", map[bool]string{true: "private", false: "max-age=3600"}[r.URL.Path == "/mine"])
				_, _ = io.WriteString(w, "hello")
			})
			address, visit := testenv.FreeAddress(t), newVisitor(t)
			start(t, address, origin.address)
			do := func(action warm.Action, target string, flags ...string) *outcome {
				return run(t, action, append(flags, "https://site.test"+target, "--node", "http://"+address)...)
			}
			wantOrigin := func(reached bool) {
				t.Helper()
				before := len(origin.seen())
				if body := visit("http://"+address+"/a?v=2", "site.test"); body != "hello" || len(origin.seen()) > before != reached {
					t.Errorf("a visitor got %q; the origin should be reached: %v", body, reached)
				}
			}
			do(warm.Warm, "/a?v=2", "--verify").want(1, 0, 0)
			wantOrigin(false)
			do(warm.Purge, "/a?v=2").want(1, 0, 0)
			wantOrigin(true)
			do(warm.Purge, "/a?v=2", "--warm", "--verify").want(2, 0, 0)
			wantOrigin(false)
			do(warm.Purge, "/a?v=2", "--verify", "--vary", "Accept-Encoding: gzip").want(2, 0, 0) // both share one copy
			do(warm.Purge, "/never").want(1, 0, 0)
			do(warm.Warm, "/mine", "--verify").want(0, 1, 0, "Cache-Control: private")
			do(warm.Warm, "/passed", "--verify").want(1, 0, 0)
			do(warm.Purge, "/passed", "--verify").want(0, 1, 0, "old copy is still served")
		})
	}
}
