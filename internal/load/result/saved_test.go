package result

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
)

var update = flag.Bool("update", false, "rewrite testdata/run.json")

const ms = time.Millisecond

// sample is one of three shards: 200 requests in 200 ms, of which three fail.
func sample(shard int, late time.Duration) *Run {
	collector := NewCollector(Settings{
		Target: "https://ann:hunter2@api.test/v1?page=2&api_key=hunter2", Protocol: "HTTP/1.1", Method: "GET",
		Headers: []string{"Accept: */*", "Cookie: id=hunter2", "X-Partner: hunter2"}, Connections: 4, Streams: 1, Rate: 1000,
	})
	recorder := collector.NewRecorder()
	for i := range time.Duration(197) {
		recorder.Succeed(i*ms, time.Duration(shard+1)*ms+i%10*ms/10, "200")
		recorder.Lag(20 * time.Microsecond)
		recorder.Transfer(80, 300)
	}
	recorder.Fail(Failure{At: 197 * ms, Latency: ms, Status: "503"})
	recorder.Fail(Failure{At: 198 * ms, Latency: 100 * ms, Cause: CauseTimeout})
	recorder.Fail(Failure{At: 199 * ms, Cause: "reset", Err: errors.New(`get http://a:hunter2@b/?token=hunter2 {"}`)})
	recorder.Flush()
	run := collector.Finish(time.Date(2026, 3, 14, 9, 30, 0, 0, time.UTC).Add(late), 200*ms)
	run.Shard, run.Generator.CPUShare = Shard{shard, 3}, 0.25
	run.Checks = []Check{{Expression: "p99<50ms", Passed: true, Actual: "1.9 ms"}}
	return run
}

func oneLine(t testing.TB, document Document) string {
	t.Helper()
	var out strings.Builder
	if err := WriteJSON(&out, document); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func indented(t testing.TB, document Document) string {
	var out bytes.Buffer
	_ = json.Indent(&out, []byte(oneLine(t, document)), "", "  ")
	return out.String()
}

func TestTheFormatIsStableAndHoldsNoCredentials(t *testing.T) {
	got := indented(t, sample(0, 0))
	if *update {
		_ = os.WriteFile("testdata/run.json", []byte(got), 0o600)
	}
	saved, err := ReadFile("testdata/run.json")
	if err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile("testdata/run.json")
	if got != strings.ReplaceAll(string(text), "\r", "") || indented(t, saved[0].Document()) != got || strings.Contains(got, "hunter2") {
		t.Fatalf("got %s", got)
	}
}

func TestRedactURL(t *testing.T) {
	for target, want := range map[string]string{
		"u:p@ss@host:80/a@b":                   "host:80/a@b",
		"http://h/?q=go&X-Amz-Signature=1&n=2": "http://h/?q=go&X-Amz-Signature=REDACTED&n=2",
		"http://h/a;jsessionid=1#%74oken=2":    "http://h/a;jsessionid=REDACTED#%74oken=REDACTED",
		"http://h/?next=ftp://u:p@x&id={{n}}":  "http://h/?next=REDACTED&id={{n}}",
	} {
		if got := RedactURL(target); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestResultsAreFoundInLogs(t *testing.T) {
	a, b := sample(0, 0), sample(1, 0)
	var interleaved strings.Builder
	linesOfB := strings.SplitAfter(indented(t, b), "\n")
	for i, line := range strings.SplitAfter(indented(t, a), "\n") {
		const stamp = "2026-03-14T09:30:00.123456789Z "
		interleaved.WriteString("[pod/load-0/load] " + stamp + line + "[pod/load-1/load] " + stamp + linesOfB[i])
	}
	both := oneLine(t, a) + indented(t, b)
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+both)))
	for name, log := range map[string]string{
		"plain": both, "interleaved": interleaved.String(), "UTF-16": string(wide),
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(both, "\n", "\r\n"),
		"one line":     strings.TrimSpace(oneLine(t, a)) + oneLine(t, b),
		"compose":      "load-1  | " + oneLine(t, a) + "load-2  | " + oneLine(t, b),
		"array":        "[" + indented(t, a) + "," + indented(t, b) + "]",
		"other lines":  "config {\n" + strings.ReplaceAll(both, "\n", "\n10 s left\n\n{\"format\":\"json\"}\n"),
	} {
		found, err := Read(name, strings.NewReader(log))
		if err != nil || len(found) != 2 || oneLine(t, found[0].Document())+indented(t, found[1].Document()) != both {
			t.Errorf("%s: %d results, %v", name, len(found), err)
		}
	}
}

func TestBadFilesAreExplained(t *testing.T) {
	good := oneLine(t, sample(0, 0))
	with := func(old, wrong string) string { return strings.Replace(good, old, wrong, 1) }
	for text, want := range map[string]string{
		"":                                       "f holds no result",
		good + good[:900] + "\n" + good:          "f:2: the result that starts here is cut short",
		indented(t, sample(0, 0))[:900]:          "f:1: the result that starts here is cut short",
		with(`"format":1`, `"format":2`):         "upgrade",
		with(`"failed":3`, `"failed":"3"`):       `"failed" cannot be a JSON string`,
		with(`"failed":3`, `"failed":4`):         "are not",
		with(`"failed":3`, `"failed":`):          "not valid JSON",
		with(`"count":197`, `"count":1`):         "damaged",
		with(`seconds":0.2`, `seconds":null`):    "duration_seconds",
		`{"format":1,"runs":[null]}`:             "list of runs",
		oneLine(t, CompareSlices(nil, nil)):      "comparison",
		with(`seconds":0.05`, `seconds":0.0000`): "interval_seconds",
	} {
		if _, err := Read("f", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	huge, _ := os.Create(t.TempDir() + "/huge")
	_ = errors.Join(huge.Truncate(maxSize+1), huge.Close())
	if _, err := ReadFile(huge.Name()); err == nil || !strings.Contains(err.Error(), "256 MiB") {
		t.Errorf("got %v", err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(oneLine(f, sample(0, 0)) + "[pod/a/b] " + oneLine(f, sample(1, ms)))
	f.Add(`{"format":1,"runs":[{"requests":1,"succeeded":1,"rate":1,"duration_seconds":1}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		found, err := Read("f", strings.NewReader(text))
		if err != nil {
			return
		}
		if merged, err := Merge(found); err == nil {
			if err := WriteJSON(io.Discard, Compare(merged.Runs[0], found[0].Runs[0])); err != nil {
				t.Fatal(err)
			}
		}
	})
}
