package manual

import (
	"go/ast"
	"go/build"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testenv"
)

// limits gives, for rows of docs/limits.md, a package under internal/ and the constants whose values the row must state.
var limits = map[string]string{
	"Names in `Connection`":                        "wire/h1 maxOptions",
	"A head |":                                     "wire/h1 maxFields",
	"A head or trailers":                           "wire/message MaxHeadSize",
	"A chunk's size line":                          "wire/h1 maxChunkLine",
	"Interim replies to one request | 1":           "conn maxInterimBytes",
	"A request's body left unread":                 "conn maxUnwanted",
	"Open streams on a connection":                 "conn h2MaxStreams",
	"| A header block":                             "wire/h2 maxBlockSize maxExpandedSize maxContinuations",
	"Wasted streams":                               "conn h2YoungStream h2WasteBurst h2WastePerSecond h2WastePerReply",
	"PING, SETTINGS":                               "conn h2ControlBurst h2ControlPerSecond h2ControlPerFrame",
	"The expansion of a header block":              "conn h2BombFloor h2BombRatio h2BombCost",
	"Parameters in one SETTINGS":                   "wire/h2 maxSettings",
	"Heads and acknowledgements left unread | 8":   "conn h2ClientBacklog",
	"Streams and unsent output":                    "conn h2SharedStreams h2Saturated",
	"Streams that the gateway cancels":             "conn h2CancelBurst h2CancelPerSecond",
	"Interim replies to one request | 3":           "conn h2MaxInterim",
	"Heads and acknowledgements left unread | 6":   "conn h2ServerBacklog",
	"Handshakes being computed":                    "loop maxHandshakes",
	"Readings of one path":                         "route maxReadings maxReadingBytes",
	"Keys in one rate limit":                       "policy/ratelimit maxKeys shards",
	"| A token":                                    "policy/token MaxSize",
	"Remembered tokens":                            "policy maxPassAge",
	"Tokens waiting to be checked":                 "policy maxTokenChecks",
	"Fetches of keys":                              "policy/token askBurst",
	"A JWK Set":                                    "policy/token MaxKeysSize",
	"Open questions":                               "policy maxQuestions",
	"The body of its refusal":                      "policy maxRefusal",
	"A PROXY header":                               "wire/proxyproto maxTextSize maxSize",
	"A client's `X-Request-Id`":                    "policy maxRequestID",
	"Replies being compressed":                     "policy/compress maxEncoders",
	"The body of a request that can be sent again": "backend/forward maxReplayBody",
	"Resending what a server provably":             "backend/forward maxUnprocessed",
	"Logins on one client":                         "upstream maxLogins",
	"A response message that is held":              "backend/forward maxHeldMessage",
	"Checks at once":                               "upstream maxChecks",
	"Lookups at once":                              "upstream maxLookups",
	"Each text from a client":                      "accesslog maxText",
	"Rows in a table":                              "admin/status maxRows",
	"A client's requests in flight":                "relay clientWindow clientReplyRoom clientRequestRoom",
	"A listener's requests in flight":              "relay loopRoom",
	"| The file":                                   "config maxFileSize maxText",
	"Merges within merges":                         "config maxMergeDepth",
	"A key or a name":                              "config maxKeySize",
	"A file of certificates":                       "config maxPEMSize",
	"A `key_file`":                                 "config maxLayoutSize maxResponseBody",
	"`servers.weight`":                             "config maxWeight",
	"`connections.min`":                            "config maxMinConnections",
	"`retry.attempts`":                             "config maxAttempts",
	"`max_frame_size`, `max_reply_size`":           "config maxFrameSize",
	"Commands in a layout's":                       "config maxKnownCommands",
}

func TestLimitsAreTheCodes(t *testing.T) {
	rows := strings.Split(testenv.ReadFile(t, root+"/docs/limits.md"), "\n")
	files := token.NewFileSet()
	imports, scopes := compiled(t, files, module+"gateway"), map[string]*types.Scope{}
	for _, label := range slices.Sorted(maps.Keys(limits)) {
		i := slices.IndexFunc(rows, func(row string) bool { return strings.Contains(row, label) })
		if i < 0 {
			t.Errorf("docs/limits.md has no row with %q", label)
			continue
		}
		folder, names, _ := strings.Cut(limits[label], " ")
		if scopes[folder] == nil {
			scopes[folder] = declarations(t, files, imports, folder)
		}
		for name := range strings.FieldsSeq(names) {
			declared, ok := scopes[folder].Lookup(name).(*types.Const)
			if !ok {
				t.Errorf("internal/%s has no constant %s", folder, name)
			} else if value, _ := constant.Int64Val(declared.Val()); !slices.Contains(quantities(rows[i]), value) {
				t.Errorf("docs/limits.md:%d does not state %s of internal/%s, which is %d", i+1, name, folder, value)
			}
		}
	}
}

func declarations(t *testing.T, files *token.FileSet, imports types.Importer, folder string) *types.Scope {
	found, err := build.ImportDir(filepath.Join(root, "internal", folder), 0)
	testenv.Must(t, err)
	var parsed []*ast.File
	for _, name := range found.GoFiles {
		file, err := parser.ParseFile(files, filepath.Join(found.Dir, name), nil, parser.SkipObjectResolution)
		testenv.Must(t, err)
		parsed = append(parsed, file)
	}
	checked, err := (&types.Config{Importer: imports, IgnoreFuncBodies: true}).Check(folder, files, parsed, nil)
	testenv.Must(t, err)
	return checked.Scope()
}

var (
	quantity = regexp.MustCompile(`(\d[\d,]*)(?: (KiB|MiB|GiB|ms|minutes))?`)
	units    = map[string]int64{"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "ms": int64(time.Millisecond), "minutes": int64(time.Minute)}
)

func quantities(row string) (values []int64) {
	for _, found := range quantity.FindAllStringSubmatch(row, -1) {
		n, _ := strconv.ParseInt(strings.ReplaceAll(found[1], ",", ""), 10, 64)
		values = append(values, n*units[found[2]])
	}
	return values
}
