package rules_test

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/rules"
)

var start = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func date(offset time.Duration) string { return start.Add(offset).Format(http.TimeFormat) }

// head reads lines that are set off by "|". One with no colon is the method or the status, and CC is Cache-Control.
func head(text string) *message.Head {
	h := &message.Head{Method: []byte("GET"), Status: 200, Length: message.UnknownLength}
	for line := range strings.SplitSeq(text, "|") {
		name, value, isField := strings.Cut(line, ":")
		status, err := strconv.Atoi(line)
		switch {
		case isField:
			h.Fields = append(h.Fields, message.NewField(strings.Replace(name, "CC", "Cache-Control", 1), strings.TrimSpace(value)))
		case err == nil:
			h.Status = status
		case line != "":
			h.Method = []byte(line)
		}
	}
	return h
}

func admit(request, response string, p rules.Policy) (rules.Freshness, rules.Reason) {
	r := rules.ParseRequest(head(request))
	return rules.Admit(&r, head(response), p, start, start)
}

var (
	plain     = rules.Policy{}
	withTTL   = rules.Policy{DefaultTTL: time.Minute}
	withAuth  = rules.Policy{DefaultTTL: time.Minute, Authenticated: true}
	oneMinute = "CC: max-age=60"
)

func TestWhatIsNotStored(t *testing.T) {
	for _, c := range []struct {
		request, response string
		policy            rules.Policy
		want              rules.Reason
	}{
		{"POST", oneMinute, plain, rules.Method},
		{"X_HTTP_Method_Override: DELETE", oneMinute, plain, rules.UnusualRequest},
		{"X-Original-URL: /admin", oneMinute, plain, rules.UnusualRequest},
		{"CC: no-store", oneMinute, plain, rules.RequestNoStore},
		{"", "CC: public, max-age=60|CC: No-Store", plain, rules.NoStore},
		{"", `CC: max-age=60, a="b, private`, plain, rules.NoStore},
		{"", "CC: max-age=60|Surrogate-Control: no-store", plain, rules.NoStore},
		{"", "X-Accel-Expires: 0", withTTL, rules.NoStore},
		{"", `CC: s-maxage=60, private="X-User"`, plain, rules.Private},
		{"", "CC: private; max-age=60", withTTL, rules.Private},
		{"", "CC: max-age=60; private", withTTL, rules.Private},
		{"", "CC: public; private", withTTL, rules.Private},
		{"", "CC: private|Surrogate-Control: max-age=60", plain, rules.Private},
		{"", "CC: max-age=60|CDN-Cache-Control: private", plain, rules.Private},
		{"", "206|" + oneMinute, plain, rules.Status},
		{"", "429|" + oneMinute, plain, rules.Status},
		{"", "500", withTTL, rules.Status},
		{"", "302", withTTL, rules.Status},
		{"", "599|CC: max-age=60, must-understand", plain, rules.Status},
		{"", "Vary: a|Vary: , *|" + oneMinute, plain, rules.VaryStar},
		{"", "Vary: Accept Cookie|" + oneMinute, plain, rules.VaryStar},
		{"", "Content-Type: text/event-stream", withTTL, rules.Stream},
		{"Authorization: a", oneMinute, plain, rules.Credentials},
		{"Authorization: a", "CC: public", withTTL, rules.Credentials},
		{"X-Api-Key: a", oneMinute, plain, rules.Credentials},
		{"Private-Token: a", "", withTTL, rules.Credentials},
		{"", "CC: max-age=60, must-revalidate", withAuth, rules.Credentials},
		{"", "", withAuth, rules.Credentials},
		{"Cookie: a=b", oneMinute, plain, rules.Cookie},
		{"Cookie: a=b", "Vary: Cookie", withTTL, rules.Cookie},
		{"", "Set-Cookie: a=b|" + oneMinute, plain, rules.SetCookie},
		{"", "Last-Modified: " + date(-time.Hour), plain, rules.NoLifetime},
		{"", "Expires: 0", withTTL, rules.Expired},
		{"", "Pragma: no-cache", withTTL, rules.Expired},
		{"", "Age: 60|" + oneMinute, plain, rules.Expired},
	} {
		if _, got := admit(c.request, c.response, c.policy); got != c.want {
			t.Errorf("%q and %q: got %q, want %q", c.request, c.response, got, c.want)
		}
	}
}

func TestTimeToLive(t *testing.T) {
	for _, c := range []struct {
		request, response string
		policy            rules.Policy
		seconds           time.Duration
	}{
		{"", `CC: a="max-age=9", MAX-AGE="060"`, plain, 60},
		{"", "CC: max-age=60, max-age=5", plain, 5},
		{"", "CC: max-age=60, s-maxage=5|Expires: 0", plain, 5},
		{"", "CC: max-age=99999999999999999999999", plain, 1 << 31},
		{"", "CC: max-age=5|Surrogate-Control: max-age=60+9, max-age=1;other", plain, 60},
		{"", "Expires: " + date(time.Minute) + "|Date: " + date(-10*time.Second), plain, 60},
		{"", "Age: 20, 50|" + oneMinute, plain, 40},
		{"", "Age: soon|" + oneMinute, plain, 60},
		{"", "404|Date: " + date(-time.Hour), withTTL, 60},
		{"", "CC: public|Last-Modified: " + date(-100*time.Second), plain, 10},
		{"", `CC: no-cache, max-age=60|ETag: "a"`, withTTL, 0},
		{"Cookie: a=b", "CC: public, max-age=60|Set-Cookie: a=c", plain, 60},
		{"Cookie: a=b", "Vary: cookie|" + oneMinute, plain, 60},
		{"Authorization: a", "CC: max-age=60, must-revalidate", plain, 60},
		{"Authorization: a", "CC: s-maxage=60", withAuth, 60},
	} {
		if f, reason := admit(c.request, c.response, c.policy); reason != rules.Storable || f.TTL(start) != c.seconds*time.Second {
			t.Errorf("%q and %q: %q, fresh for %v", c.request, c.response, reason, f.TTL(start))
		}
	}
}

func TestUse(t *testing.T) {
	const lenient = "CC: max-age=60, stale-while-revalidate=10, stale-if-error=20"
	for _, c := range []struct {
		response, request string
		seconds           time.Duration
		want              rules.Use
		onError           bool
	}{
		{oneMinute, "Cookie: a=b", 59, rules.Fresh, false},
		{oneMinute, "", 60, rules.Validate, false},
		{oneMinute, "CC: max-age=0", 0, rules.Refused, false},
		{oneMinute, "Pragma: no-cache", 0, rules.Refused, false},
		{oneMinute, "Pragma: no-cache|CC: no-store", 0, rules.Fresh, false},
		{oneMinute, "CC: min-fresh=30", 31, rules.Refused, false},
		{oneMinute, "CC: max-stale", 999, rules.Stale, false},
		{oneMinute, "CC: max-stale=5, stale-if-error=9", 66, rules.Validate, true},
		{"CC: s-maxage=60", "CC: max-stale, stale-if-error=9", 61, rules.Validate, false},
		{lenient, "", 69, rules.Stale, true},
		{lenient, "CC: no-cache", 69, rules.Validate, true},
		{lenient, "", 70, rules.Validate, true},
		{lenient, "", 80, rules.Validate, false},
		{lenient + ", must-revalidate", "CC: max-stale", 61, rules.Validate, false},
		{"", "", 59, rules.Fresh, false},
		{"CC: stale-if-error=9", "Cookie: a=b", 0, rules.Skip, false},
		{"", "Authorization: a", 0, rules.Skip, false},
	} {
		f, _ := admit("", c.response, withTTL)
		r, now := rules.ParseRequest(head(c.request)), start.Add(c.seconds*time.Second)
		if use, onError := f.Use(&r, now), f.UseOnError(&r, now); use != c.want || onError != c.onError {
			t.Errorf("%+v: got %v and %v", c, use, onError)
		}
	}
}

func variant(vary, request string) []byte {
	return rules.AppendVariant(nil, rules.AppendVary(nil, head("Vary: "+vary).Fields), head(request).Fields)
}

func TestVariants(t *testing.T) {
	for _, c := range []struct {
		vary, a, b string
		same       bool
	}{
		{"A", "a: 1|B: 1", "A: 1|B: 2", true},
		{"A", "A: 1, 2", "A: 1|A: 2", true},
		{"Accept-Encoding", "Accept-Encoding: GZIP ,br", "Accept-Encoding: gzip|Accept-Encoding: br", true},
		{"Cookie", "Cookie: a=1; b=2", "Cookie: a=1|Cookie: b=2", true},
		{"Cookie", "Cookie: a=1, 2", "Cookie: a=1,2", false},
		{"A", "A:", "", false},
		{"A, B", "A: 1", "B: 1", false},
		{"X-Tenant", "X_Tenant: 1", "", false},
		{"X-Tenant", "X_Tenant: 1", "X-Tenant: 1", false},
		{"Accept-Language", "Accept-Language: en, de", "Accept-Language: de, en", false},
	} {
		if bytes.Equal(variant(c.vary, c.a), variant(c.vary, c.b)) != c.same {
			t.Errorf("%+v", c)
		}
	}
}

func TestConditions(t *testing.T) {
	modified := date(-time.Hour)
	stored := head(`ETag: "a,b"|Date: ` + date(0) + "|Last-Modified: " + modified)
	for request, want := range map[string]bool{
		`If-None-Match: "x", W/"a,b"`:                       true,
		`If-None-Match: "x"|If-Modified-Since: ` + modified: false,
		"If-Modified-Since: " + modified:                    true,
		"If-Modified-Since: " + date(-2*time.Hour):          false,
		"If-Modified-Since: never":                          false,
	} {
		if rules.NotModified(head(request).Fields, stored) != want {
			t.Errorf("NotModified(%s) is not %v", request, want)
		}
	}
	for condition, want := range map[string]bool{`"a,b"`: true, `W/"a,b"`: false, modified: true, date(0): false} {
		if got := rules.WantsRange(head("Range: bytes=1-|If-Range: "+condition), stored); (got != nil) != want {
			t.Errorf("If-Range: %s gives %q", condition, got)
		}
	}
	for update, want := range map[string]bool{
		"304": true, `304|ETag: W/"a,b"`: true, `304|ETag: "c"`: false, "304|Last-Modified: " + date(0): false, "404": false,
	} {
		if rules.Confirms(stored, head(update)) != want {
			t.Errorf("Confirms(%s) is not %v", update, want)
		}
	}
}

func TestUpdateKeepsWhatDescribesTheBodyAndNoCookie(t *testing.T) {
	stored := head("A: 1|A: 2|B: 1|Date: old|Content-Encoding: gzip")
	var got []string
	for _, f := range rules.AppendUpdated(nil, stored.Fields, head("a: 3|Content-Encoding: br|Set-Cookie: a=b").Fields) {
		if rules.Stores(&f) {
			got = append(got, string(f.Name)+": "+string(f.Value))
		}
	}
	if want := []string{"B: 1", "Content-Encoding: gzip", "a: 3"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestInvalidated(t *testing.T) {
	for response, want := range map[string]string{
		"500|Location: /x":                           "",
		"303|Location: c?d#e|Content-Location: ../f": "/a/b /a/c?d /f",
		"Location: http://SHOP.test:80/x%2Fy":        "/a/b /x%2Fy",
		"Location: //other.test/x":                   "/a/b",
		"Location: https://shop.test:8443/x":         "/a/b",
	} {
		if got := strings.Join(rules.Invalidated("https", "shop.test", "/a/b", head(response)), " "); got != want {
			t.Errorf("%s: got %q, want %q", response, got, want)
		}
	}
}

func TestHitAllocatesNothing(t *testing.T) {
	request := head("Accept-Encoding: gzip, br|CC: max-age=9|Range: bytes=1-|If-Modified-Since: " + date(0))
	stored := head("Vary: Accept-Encoding|Date: " + date(0) + "|" + oneMinute)
	f, _ := admit("", oneMinute, plain)
	vary, room := rules.AppendVary(nil, stored.Fields), make([]byte, 0, 64)
	allocations := testing.AllocsPerRun(10, func() {
		r := rules.ParseRequest(request)
		room = rules.AppendVariant(room[:0], vary, request.Fields)
		if f.Use(&r, start) != rules.Fresh || !rules.NotModified(request.Fields, stored) || rules.WantsRange(request, stored) == nil {
			t.Error("not a hit")
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func FuzzRules(f *testing.F) {
	f.Add("CC: max-stale=5|If-None-Match: \"a\"|Range: a|If-Range: \"", `CC: max-age="60", a="\"", stale-if-error=9|Age: 1|ETag: "a"|Vary: a`)
	f.Add("POST|A: 1|a: 2", "Expires: "+date(time.Hour)+"|Surrogate-Control: max-age=1+2;fullbore|Location: ../a|Date: "+date(0))
	f.Fuzz(func(t *testing.T, request, response string) {
		q, stored := head(request), head(response)
		r := rules.ParseRequest(q)
		fresh, _ := rules.Admit(&r, stored, withTTL, start, start)
		if fresh.Lifetime < 0 || fresh.Use(&r, start) == rules.Fresh && fresh.TTL(start) <= 0 {
			t.Errorf("%+v", fresh)
		}
		if _, reason := admit(request, response+"|CC: private", withTTL); reason == rules.Storable {
			t.Error("a private response is stored")
		}
		rules.AppendVariant(nil, rules.AppendVary(nil, stored.Fields), q.Fields)
		rules.NotModified(q.Fields, stored)
		rules.WantsRange(q, stored)
		rules.Invalidated("http", "a", "/", stored)
	})
}

func FuzzVariantsDiffer(f *testing.F) {
	f.Add("1", "", "", "1")
	f.Fuzz(func(t *testing.T, a1, b1, a2, b2 string) {
		if !message.IsValue([]byte(a1 + b1 + a2 + b2)) {
			return
		}
		of := func(a, b string) []byte {
			return rules.AppendVariant(nil, []byte("a,b,"), []message.Field{message.NewField("A", a), message.NewField("B", b)})
		}
		if bytes.Equal(of(a1, b1), of(a2, b2)) != (a1 == a2 && b1 == b2) {
			t.Error("the variants do not follow the values")
		}
	})
}
