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

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// limits gives, for rows of docs/limits.md, a package under internal/ and the constants whose values the row must state.
var limits = map[string]string{
	"Names in `Connection`":                        "engine/wire/h1 maxOptions",
	"A head |":                                     "engine/wire/h1 maxFields",
	"A head or trailers":                           "engine/wire/message MaxHeadSize",
	"A chunk's size line":                          "engine/wire/h1 maxChunkLine",
	"Interim replies to one request | 1":           "engine/conn maxInterimBytes",
	"A request's body left unread":                 "engine/conn maxUnwanted",
	"Open streams on a connection":                 "engine/conn h2MaxStreams",
	"| A header block":                             "engine/wire/h2 maxBlockSize maxExpandedSize maxContinuations",
	"Wasted streams":                               "engine/conn h2YoungStream h2WasteBurst h2WastePerSecond h2WastePerReply",
	"PING, SETTINGS":                               "engine/conn h2ControlBurst h2ControlPerSecond h2ControlPerFrame",
	"The expansion of a header block":              "engine/conn h2BombFloor h2BombRatio h2BombCost",
	"Parameters in one SETTINGS":                   "engine/wire/h2 maxSettings",
	"Heads and acknowledgements left unread | 8":   "engine/conn h2ClientBacklog",
	"Streams and unsent output":                    "engine/conn h2SharedStreams h2Saturated",
	"Streams that the gateway cancels":             "engine/conn h2CancelBurst h2CancelPerSecond",
	"Interim replies to one request | 3":           "engine/conn h2MaxInterim",
	"Heads and acknowledgements left unread | 6":   "engine/conn h2ServerBacklog",
	"Handshakes being computed":                    "engine/loop maxHandshakes",
	"Readings of one path":                         "gateway/route maxVariants maxVariantBytes maxSearchedBytes",
	"Conditions on the query":                      "gateway/route maxDoubts maxSightings",
	"Groups within groups":                         "input/yamlfile maxNesting",
	"Included files":                               "gateway/config maxIncluded maxIncludedSize",
	"A `path_regex`":                               "gateway/route maxRegexSize",
	"Routes, counted once":                         "gateway/config maxHostRoutes",
	"Keys in one rate limit":                       "gateway/policy/ratelimit maxKeys shards",
	"A user's name":                                "gateway/policy/htpasswd MaxLength",
	"Passwords waiting":                            "gateway/policy maxPasswordChecks maxChecksOfClient",
	"A `users_file`":                               "gateway/policy/htpasswd maxFileSize maxBcryptCost maxRounds",
	"| A token":                                    "gateway/policy/token MaxSize",
	"Remembered tokens":                            "gateway/policy maxTokenAge",
	"Tokens waiting to be checked":                 "gateway/policy maxTokenChecks",
	"Fetches of keys":                              "gateway/policy/token askBurst",
	"A JWK Set":                                    "gateway/policy/token MaxKeysSize",
	"Open requests to an auth":                     "gateway/policy maxAuthRequests",
	"The body of its refusal":                      "gateway/policy maxRefusal",
	"A PROXY header":                               "engine/wire/proxyproto maxTextSize maxSize",
	"A client's `X-Request-Id`":                    "gateway/policy maxRequestID",
	"Replies being compressed":                     "gateway/backend/compress maxEncoders",
	"The body of a request that can be sent again": "gateway/backend/forward maxReplayBody",
	"Resending what a server provably":             "gateway/backend/forward maxUnprocessed",
	"A buffered body in memory":                    "gateway/backend/buffer maxInMemory",
	"Copies in flight to one mirror":               "gateway/backend/mirror maxCopies",
	"Memory of one mirror's copies":                "gateway/backend/mirror maxBytes",
	"What one mirror has not taken":                "gateway/backend/mirror maxWaiting",
	"What a mirror has not taken":                  "gateway/backend/mirror maxBacklog",
	"A mirror's response":                          "gateway/backend/mirror maxResponse",
	"Logins on one client":                         "gateway/upstream maxLogins",
	"A response message that is held":              "gateway/backend/forward maxHeldMessage",
	"Files kept in memory":                         "gateway/backend/files maxHeld maxCacheSize",
	"Disk jobs for one root":                       "gateway/backend/files maxRunning maxQueued",
	"Ranges in one request":                        "gateway/backend/byterange maxRanges",
	"Variants of one URL":                          "gateway/backend/cache/store MaxVariants",
	"Tags of one response":                         "gateway/backend/cache/store MaxTags",
	"Fetches that no client waits for":             "gateway/backend/cache maxUnattended",
	"How far a client may trail":                   "gateway/backend/cache maxTail",
	"| An error page":                              "gateway/config maxErrorPage",
	"Checks at once":                               "gateway/upstream maxChecks",
	"Lookups at once":                              "gateway/upstream maxLookups",
	"Each text from a client":                      "gateway/record MaxText",
	"Samples that a loop keeps":                    "gateway/recent periodSamples",
	"Samples shown in each":                        "gateway/inspect maxSamples",
	"Text from a client in a sample":               "gateway/recent maxText",
	"Spans waiting":                                "gateway/tracing maxQueueBytes maxBatchBytes",
	"A `tracestate`":                               "gateway/tracing maxMembers maxKeySize maxValueSize",
	"Rows in a table":                              "gateway/status maxRows",
	"A client's requests in flight":                "gateway/relay clientWindow maxClientReplyBytes maxClientRequestBytes",
	"A listener's requests in flight":              "gateway/relay maxLoopBytes",
	"| The file":                                   "input/yamlfile MaxSize maxText",
	"nginx's files together":                       "gateway/nginx/conf maxSize maxIncludes maxDepth",
	"Combinations of one location":                 "gateway/nginx maxCases",
	"Merges within merges":                         "input/yamlfile maxMergeDepth",
	"A key or a name":                              "input/yamlfile MaxKeySize",
	"A file of certificates":                       "input/pemfile maxFileSize",
	"A `key_file`":                                 "gateway/config maxResponseBody",
	", a layout file, or":                          "input/layout maxSize",
	"`servers.weight`":                             "gateway/config maxWeight",
	"`connections.min`":                            "gateway/config maxMinConnections",
	"`retry.attempts`":                             "gateway/config maxAttempts",
	"`max_frame_size`, `max_reply_size`":           "gateway/config maxFrameSize",
	"Commands in a layout's":                       "input/layout maxKnownCommands",
}

func TestLimitsAreTheCodes(t *testing.T) {
	rows := strings.Split(testenv.ReadFile(t, root+"/docs/limits.md"), "\n")
	files := token.NewFileSet()
	imports, scopes := compiled(t, files, module+"gateway", module+"internal/gateway/nginx"), map[string]*types.Scope{}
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
