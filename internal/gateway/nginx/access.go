package nginx

import (
	"cmp"
	"errors"
	"io/fs"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/policy/htpasswd"
)

// guard returns a route with the request's guards, or one that refuses it if nginx always did.
func (r *request) guard() (route, *obstacle) {
	var guarded route
	rules, blocked := r.addressRules()
	if blocked != nil {
		return route{}, blocked
	}
	if lost := r.lostClientIP(); lost != nil {
		if rules.dependOnClient() {
			return route{}, lost
		}
		r.lose(lost.directive, "%s", lost.reason)
	}
	asksForLogin := r.scope.value("auth_basic", "off") != "off" && r.scope.find("auth_basic_user_file") != nil
	asksService := r.scope.value("auth_request", "off") != "off"
	if d := r.scope.find("satisfy"); d != nil && strings.EqualFold(d.Args[0], "any") && (asksForLogin || asksService) {
		switch {
		case rules.allowsAll:
			rules, asksForLogin, asksService = addressRules{}, false, false
		case rules.allowsSome || asksForLogin && asksService:
			return route{}, blockedBy(d, "a request must pass all of a route's guards, not one of them")
		default: // a login lifts each deny
			rules = addressRules{}
		}
	}
	if rules.deniesAll {
		return respondWith(http.StatusForbidden), nil
	}
	guarded.Guards.Allow, guarded.Guards.Deny = rules.allow, rules.deny
	if asksForLogin {
		blocked = r.guardByLogin(&guarded)
	}
	if asksService && blocked == nil {
		blocked = r.guardByService(&guarded)
	}
	if guarded.answersItself() || blocked != nil {
		return guarded, blocked
	}
	r.limitRate(&guarded)
	return guarded, r.guardByCertificate(&guarded)
}

// addressRules are nginx's ordered rules as the gateway's two lists, in which deny wins.
type addressRules struct {
	allow, deny []string
	// allowsAll and allowsSome are about the rules that say allow, and not about clients that no rule names.
	allowsAll, allowsSome, deniesAll bool
}

func (a addressRules) dependOnClient() bool { return a.allow != nil || a.deny != nil }

func (r *request) addressRules() (addressRules, *obstacle) {
	var rules addressRules
	var allowed []netip.Prefix
	for _, d := range r.scope.all("allow", "deny") {
		prefix, isRange := parseRange(d.Args[0])
		switch {
		case d.Args[0] == "unix:":
		case d.Args[0] == "all" && d.Name == "allow":
			rules.allowsAll, rules.allowsSome = rules.deny == nil, true
			return rules, nil
		case d.Args[0] == "all":
			for _, prefix := range allowed {
				rules.allow = append(rules.allow, formatRange(prefix))
			}
			rules.deniesAll = allowed == nil
			return rules, nil
		case !isRange:
			return rules, blockedBy(d, "%s is not an address or a range", d.Args[0])
		case d.Name == "allow":
			allowed = append(allowed, prefix)
			rules.allowsSome = true
		default:
			for _, part := range subtract(prefix, allowed) {
				rules.deny = append(rules.deny, formatRange(part))
			}
		}
	}
	return rules, nil
}

// subtract returns the ranges that cover whole but for the holes.
func subtract(whole netip.Prefix, holes []netip.Prefix) []netip.Prefix {
	holes = slices.DeleteFunc(slices.Clone(holes), func(hole netip.Prefix) bool { return !hole.Overlaps(whole) })
	if len(holes) == 0 {
		return []netip.Prefix{whole}
	}
	if slices.ContainsFunc(holes, func(hole netip.Prefix) bool { return hole.Bits() <= whole.Bits() }) {
		return nil
	}
	bytes := whole.Addr().AsSlice()
	bytes[whole.Bits()/8] |= 0x80 >> (whole.Bits() % 8)
	upper, _ := netip.AddrFromSlice(bytes)
	lowerHalf, upperHalf := netip.PrefixFrom(whole.Addr(), whole.Bits()+1), netip.PrefixFrom(upper, whole.Bits()+1)
	return append(subtract(lowerHalf, holes), subtract(upperHalf, holes)...)
}

func (r *request) guardByLogin(guarded *route) *obstacle {
	realm, err := r.constant(r.scope.value("auth_basic", ""))
	if err != nil {
		return blockedBy(r.scope.find("auth_basic"), "%v", err)
	}
	if realm == "off" {
		return nil
	}
	users := r.scope.find("auth_basic_user_file")
	path, err := r.constant(users.Args[0])
	if err != nil {
		return blockedBy(users, "%v", err)
	}
	if err := r.checkUsers(r.absolutePath(path)); err != nil {
		return blockedBy(users, "%v", err)
	}
	if !message.IsValue([]byte(realm)) {
		realm = ""
	}
	guarded.Guards.Auth.Basic = &basicAuth{UsersFile: r.filePath(path), Realm: strings.TrimSpace(realm)}
	return nil
}

// checkUsers finds what nginx takes in a file of users and the gateway does not, such as a plain password.
// A file that cannot be opened may be on another machine.
func (t *translator) checkUsers(path string) error {
	err, known := t.userFiles[path]
	if !known {
		_, err = htpasswd.Read(path)
		t.userFiles[path] = err
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}

// guardByService turns auth_request, and the location that it names, into auth.forward.
func (r *request) guardByService(guarded *route) *obstacle {
	d := r.scope.find("auth_request")
	subrequest := *r
	subrequest.isAuthRequest = true
	asked, blocked := subrequest.redirectInternally(d, d.Args[0])
	switch {
	case blocked != nil:
		return blocked
	case asked.Respond != nil && asked.Respond.Status < http.StatusMultipleChoices:
		return nil
	case asked.Respond != nil && (asked.Respond.Status == http.StatusUnauthorized || asked.Respond.Status == http.StatusForbidden):
		*guarded = respondWith(asked.Respond.Status)
		return nil
	case asked.Upstream == "" || asked.Files != nil:
		return blockedBy(d, "auth.forward asks an HTTP service, and %s does not lead to one", d.Args[0])
	}
	servers := slices.DeleteFunc(slices.Clone(r.upstreams[asked.Upstream].Servers), func(s upstreamServer) bool {
		return s.Weight != nil && *s.Weight == 0
	})
	url := asked.target.path
	if asked.target.query != "" {
		url += "?" + asked.target.query
	}
	if len(servers) == 0 || !strings.HasPrefix(servers[0].URL, "http") || !url.isConstant() || asked.target.check(true) != nil {
		return blockedBy(d, "auth.forward takes one fixed http or https URL")
	}
	if len(servers) > 1 {
		r.lose(d, "auth.forward asks only the first server of %s", asked.Upstream)
	}
	if _, address, _ := strings.Cut(servers[0].URL, "://"); asked.Rewrite.Host != address && asked.Rewrite.Host != asked.Upstream {
		r.lose(d, "the auth service gets its own address as Host, and the client's in X-Forwarded-Host")
	}
	guarded.Guards.Auth.Forward = &forwardAuth{URL: servers[0].URL + string(url), Headers: asked.RequestHeaders.Set}
	return nil
}

// copiedHeader returns the header of the auth service's response that auth_request_set puts in a variable.
func (r *request) copiedHeader(text string) (name string, isCopied bool) {
	for _, d := range r.scope.all("auth_request_set") {
		if strings.HasPrefix(text, "$") && variableName(d.Args[0]) == variableName(text) {
			suffix, isHeader := strings.CutPrefix(variableName(d.Args[1]), "upstream_http_")
			return headerName(suffix), isHeader
		}
	}
	return "", false
}

// guardByCertificate carries over ssl_verify_client, which nginx has for each server and the gateway for each listener.
func (r *request) guardByCertificate(guarded *route) *obstacle {
	d := r.server.find("ssl_verify_client")
	verify := r.server.value("ssl_verify_client", "off")
	if verify == "optional_no_ca" && r.listener.hasTLS {
		r.lose(d, "the gateway asks only for certificates that it can verify")
	}
	if !r.listener.hasTLS || verify != "on" && !r.needsCert {
		return nil
	}
	switch ca := r.server.value("ssl_client_certificate", ""); {
	case verify != "on" && verify != "optional", ca == "":
		return blockedBy(cmp.Or(d, r.server.opener), "no ssl_client_certificate is in force to verify clients with")
	case ca != r.listener.clientCA:
		return blockedBy(r.server.find("ssl_client_certificate"), "a listener has one file of authorities, and this one has %s", r.listener.clientCA)
	case r.listener.settings.ClientCerts.Optional:
		guarded.Guards.Auth.ClientCert = map[string]string{"names": "*"}
	}
	return nil
}
