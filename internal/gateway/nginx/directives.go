package nginx

import (
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
)

// A context is a set of kinds of block.
type context uint16

const (
	inMain context = 1 << iota
	inHTTP
	inServer
	inLocation
	inIf
	inLimitExcept
	inUpstream
	inStream
	inStreamServer

	inherited = inHTTP | inServer | inLocation
	inScript  = inServer | inLocation | inIf
	inStreams = inStream | inStreamServer
)

// A syntax says where a directive may stand, and how many arguments it takes.
type syntax struct {
	where            context
	minArgs, maxArgs int
	hasBlock         bool
}

const many = 1 << 20

// translated holds the directives that the rest of this package reads. Each reports its own losses.
var translated = sync.OnceValue(func() map[string]syntax {
	table := map[string]syntax{}
	for names, s := range map[string]syntax{
		"http stream":  {inMain, 0, 0, true},
		"upstream":     {inHTTP | inStream, 1, 1, true},
		"location":     {inServer | inLocation, 1, 2, true},
		"if":           {inServer | inLocation, 1, many, true},
		"limit_except": {inLocation, 1, many, true},
		"map":          {inHTTP | inStream, 2, 2, true},

		"listen":         {inServer | inStreamServer, 1, many, false},
		"server_name":    {inServer, 1, many, false},
		"set":            {inScript, 2, 2, false},
		"return":         {inScript, 1, 2, false},
		"rewrite":        {inScript, 2, 3, false},
		"break":          {inScript, 0, 0, false},
		"internal":       {inLocation, 0, 0, false},
		"alias":          {inLocation, 1, 1, false},
		"try_files":      {inServer | inLocation, 2, many, false},
		"limit_req_zone": {inHTTP, 3, 4, false},

		"proxy_pass grpc_pass":        {inLocation | inIf | inLimitExcept | inStreamServer, 1, 1, false},
		"root gzip":                   {inherited | inIf, 1, 1, false},
		"add_header":                  {inherited | inIf, 2, 3, false},
		"expires":                     {inherited | inIf, 1, 2, false},
		"error_page":                  {inherited | inIf, 2, many, false},
		"access_log":                  {inherited | inIf | inLimitExcept | inStreams, 1, many, false},
		"limit_req":                   {inherited, 1, 3, false},
		"proxy_cache proxy_cache_key": {inherited, 1, 1, false},
		"proxy_cache_valid proxy_cache_bypass proxy_no_cache": {inherited, 1, many, false},

		"proxy_redirect": {inherited, 1, 2, false},

		"allow deny auth_basic auth_basic_user_file":        {inherited | inLimitExcept | inStreams, 1, 1, false},
		"proxy_set_header grpc_set_header auth_request_set": {inherited, 2, 2, false},
		"index gzip_types":                       {inherited, 1, many, false},
		"proxy_next_upstream grpc_next_upstream": {inherited | inStreams, 1, many, false},
		"ssl_protocols":                          {inHTTP | inServer | inStreams, 1, many, false},

		"ssl ssl_certificate ssl_certificate_key ssl_client_certificate ssl_verify_client": {inHTTP | inServer | inStreams, 1, 1, false},

		`auth_request satisfy limit_req_dry_run client_max_body_size default_type etag gzip_min_length mirror mirror_request_body
		proxy_buffering proxy_request_buffering server_tokens proxy_pass_header limit_req_status
		set_real_ip_from real_ip_header real_ip_recursive proxy_hide_header grpc_hide_header proxy_pass_request_body
		proxy_connect_timeout proxy_read_timeout proxy_timeout grpc_connect_timeout grpc_read_timeout
		proxy_next_upstream_tries grpc_next_upstream_tries client_header_timeout
		proxy_ssl_verify proxy_ssl_trusted_certificate proxy_ssl_certificate proxy_ssl_certificate_key proxy_ssl_name
		grpc_ssl_verify grpc_ssl_trusted_certificate grpc_ssl_certificate grpc_ssl_certificate_key grpc_ssl_name`: {
			inherited | inStreams, 1, 1, false,
		},
		"keepalive_timeout": {inherited | inUpstream, 1, 2, false},

		"least_conn ip_hash": {inUpstream, 0, 0, false},
		"hash":               {inUpstream, 1, 2, false},
		"random":             {inUpstream, 0, 2, false},
	} {
		for name := range strings.FieldsSeq(names) {
			table[name] = s
		}
	}
	return table
})

// tuning matches the directives that need no counterpart: they size buffers and pools, set what the gateway
// always does, or only adjust a directive that is itself reported.
const tuning = `user pid daemon master_process worker_* events env load_module pcre_jit thread_pool timer_resolution lock_file
	working_directory error_log log_format log_not_found log_subrequest rewrite_log uninitialized_variable_warn open_log_file_cache
	sendfile sendfile_max_chunk tcp_nopush tcp_nodelay aio aio_write directio* read_ahead output_buffers postpone_output send_lowat
	open_file_cache* *_hash_max_size *_hash_bucket_size *_pool_size *_temp_path *_temp_file_* *_buffers *_buffer_size *_buffers_size
	keepalive keepalive_requests keepalive_time keepalive_disable zone lingering_* reset_timedout_connection send_timeout
	client_body_timeout client_body_in_single_buffer server_name_in_redirect port_in_redirect absolute_redirect
	chunked_transfer_encoding underscores_in_headers ignore_invalid_headers msie_* max_ranges resolver resolver_timeout
	recursive_error_pages charset_types http2 http2_* quic_* http3_*
	ssl_ciphers ssl_prefer_server_ciphers ssl_session_* ssl_dhparam ssl_ecdh_curve ssl_stapling* ssl_trusted_certificate
	ssl_verify_depth ssl_early_data ssl_handshake_timeout
	gzip_comp_level gzip_vary gzip_proxied gzip_disable gzip_http_version gzip_static brotli_static brotli_comp_level
	brotli_types brotli_min_length
	proxy_http_version proxy_send_timeout grpc_send_timeout *_socket_keepalive *_next_upstream_timeout
	proxy_ignore_headers proxy_ignore_client_abort proxy_force_ranges
	*_ssl_server_name *_ssl_session_reuse *_ssl_protocols *_ssl_ciphers *_ssl_verify_depth
	proxy_cache_* limit_conn_* limit_req_log_level limit_rate_after
	autoindex_* sub_filter_* fastcgi_* uwsgi_* scgi_* memcached_* valid_referers geo split_clients`

// harmless holds settings that say what the gateway does anyway. Any directive that is not translated is harmless when off.
var harmless = []string{
	"charset utf-8", "charset utf8", "merge_slashes on", "proxy_pass_request_headers on", "if_modified_since before",
	"if_modified_since exact", "limit_rate 0", "disable_symlinks off",
}

// harmfulWhenOff holds the exceptions.
var harmfulWhenOff = []string{"proxy_pass_request_headers", "if_modified_since"}

// An effect is what a directive without a counterpart did.
type effect int

const (
	needsNothing effect = iota
	shapesTraffic
	guardsAccess    // its block, and those in it, must be closed
	answersRequests // its location must not serve the files that it would have run
)

// lost lists what has no counterpart, by patterns of names. The first that matches decides.
var lost = []struct {
	names  string
	effect effect
	reason string
}{
	{"fastcgi_pass uwsgi_pass scgi_pass memcached_pass", answersRequests, "the gateway does not speak this protocol; have the app serve HTTP"},
	{"stub_status", answersRequests, "set admin: 127.0.0.1:9901 for a status page and metrics"},
	{"proxy_pass_request_headers proxy_method proxy_set_body", answersRequests, "a server always gets the client's method, headers and body"},
	{"passenger_enabled", guardsAccess, "Passenger runs inside nginx; run the app on a port of its own"},
	{"*_pass content_by_* js_content perl echo echo_* empty_gif mp4 flv", answersRequests, "the gateway has no such handler"},
	{"access_by_* rewrite_by_* server_rewrite_by_* set_by_* js_access", guardsAccess, "scripts do not run; auth.forward can ask a service"},
	{"*_by_lua* js_* perl_*", shapesTraffic, "scripts do not run"},
	{"ssl_crl ssl_ocsp", guardsAccess, "client certificates are not checked for revocation"},
	{"ssl_reject_handshake", guardsAccess, "a handshake for an unknown name gets the first certificate"},
	{"disable_symlinks", guardsAccess, "links that stay inside the root are always followed"},
	{"auth_delay", shapesTraffic, "refusals are not delayed; use rate_limit"},
	{"auth_* *_auth *_auth_* secure_link* modsecurity* Sec* DeniedUrl app_protect_* *waf* testcookie* shib_request", guardsAccess,
		"the gateway has no such access control"},
	{"limit_conn", shapesTraffic, "connections are not limited for each client; max_requests limits a whole route"},
	{"limit_rate", shapesTraffic, "bandwidth is not limited"},
	{"autoindex", shapesTraffic, "folders are not listed"},
	{"*_intercept_errors", shapesTraffic, "error_pages replaces only the gateway's own responses"},
	{"sub_filter ssi add_before_body add_after_body", shapesTraffic, "bodies are not edited"},
	{"proxy_cookie_*", shapesTraffic, "cookies are not rewritten"},
	{"types", shapesTraffic, "files get their types from a fixed table; set Content-Type on a route for an exception"},
	{"charset", shapesTraffic, "text files are labelled as UTF-8"},
	{"brotli", shapesTraffic, "compress offers zstd and gzip; .br files are served"},
	{"mail", shapesTraffic, "the gateway is no mail proxy"},
}

// lossOfInclude judges a file that could not be read by its name. Those that come with nginx or certbot hold no access rules.
func lossOfInclude(d *conf.Directive) (effect, string) {
	name := path.Base(d.Args[0])
	switch {
	case name == "proxy_params":
		return shapesTraffic, d.Unread.Error() + "; Debian's is taken in its place, which sets Host, X-Real-IP, X-Forwarded-For and -Proto"
	case matchesAny("fastcgi* uwsgi_params scgi_params", name): // some hold the fastcgi_pass too
		return answersRequests, d.Unread.Error()
	case matchesAny("options-ssl-nginx.conf koi-* win-utf", name):
		return shapesTraffic, d.Unread.Error()
	}
	return guardsAccess, d.Unread.Error() + ", and it may hold access rules"
}

// lossOf judges a directive that is not translated.
func lossOf(d *conf.Directive) (effect, string) {
	_, isTranslated := translated()[d.Name]
	setting := strings.ToLower(strings.Join(d.Args, " "))
	switch {
	case isTranslated, d.Name == "server":
		return needsNothing, ""
	case d.Unread != nil:
		return lossOfInclude(d)
	case setting == "off" && !slices.Contains(harmfulWhenOff, d.Name), slices.Contains(harmless, d.Name+" "+setting):
		return needsNothing, ""
	}
	isTuning := matchesAny(tuning, d.Name)
	for i, kind := range lost {
		handlersComeFirst := i == 0 // fastcgi_* is tuning, but for fastcgi_pass
		if (handlersComeFirst || !isTuning) && matchesAny(kind.names, d.Name) {
			return kind.effect, kind.reason
		}
	}
	if isTuning {
		return needsNothing, ""
	}
	return shapesTraffic, "the gateway has no counterpart"
}

// matchesAny matches a name against a list of patterns, each with * at either end or both.
func matchesAny(patterns, name string) bool {
	for pattern := range strings.FieldsSeq(patterns) {
		text, anyStart := strings.CutPrefix(pattern, "*")
		text, anyEnd := strings.CutSuffix(text, "*")
		switch {
		case name == text,
			anyStart && strings.HasSuffix(name, text),
			anyEnd && strings.HasPrefix(name, text),
			anyStart && anyEnd && strings.Contains(name, text):
			return true
		}
	}
	return false
}

// survey checks the syntax of the directives that are translated, and reports the others.
func (t *translator) survey(directives []*conf.Directive, where context) error {
	for _, d := range directives {
		t.all = append(t.all, d)
		s, isTranslated := syntaxOf(d.Name, where)
		if !isTranslated {
			if effect, reason := lossOf(d); effect != needsNothing {
				t.lose(d, "%s", reason)
			}
			continue
		}
		switch {
		case len(d.Args) < s.minArgs:
			return d.Errorf("%s lacks an argument", d.Name)
		case len(d.Args) > s.maxArgs || d.HasBlock && !s.hasBlock:
			return d.Errorf("%s has too many arguments; is a ; missing?", d.Name)
		case s.hasBlock && !d.HasBlock:
			return d.Errorf("%s needs a block in { }", d.Name)
		case s.where&where == 0 && where&inStreams != 0:
			t.lose(d, "a TCP listener has no counterpart")
		case s.where&where == 0:
			return d.Errorf("nginx does not allow %s here%s", d.Name, adviceOnPlace(s, where))
		case s.hasBlock && d.Name != "map":
			err := t.survey(d.Block, contextIn(d.Name, where))
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func syntaxOf(name string, where context) (syntax, bool) {
	switch {
	case name == "server" && where == inUpstream:
		return syntax{inUpstream, 1, many, false}, true
	case name == "server":
		return syntax{inHTTP | inStream, 0, 0, true}, true
	}
	s, isTranslated := translated()[name]
	return s, isTranslated
}

func contextIn(block string, outer context) context {
	if block == "server" && outer == inStream {
		return inStreamServer
	}
	return map[string]context{
		"http": inHTTP, "stream": inStream, "server": inServer, "location": inLocation,
		"if": inIf, "limit_except": inLimitExcept, "upstream": inUpstream,
	}[block]
}

func adviceOnPlace(s syntax, where context) string {
	if where == inHTTP && s.where&inServer != 0 {
		return "; it belongs in a server block"
	}
	return ""
}
