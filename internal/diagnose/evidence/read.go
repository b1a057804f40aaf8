package evidence

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/diagnose/gctrace"
	"github.com/fullbore-go/fullbore/internal/diagnose/tracedigest"
	"github.com/fullbore-go/fullbore/internal/input/textfile"
)

// MaxSize is the size limit of a trace or a saved run, once uncompressed. A gctrace log has no limit, and profiles and
// dumps have a Budget.
const MaxSize = 256 << 20

// ErrResult is the error for a file that --json or -o wrote as JSON.
var ErrResult = errors.New("it is a result in JSON, which holds no profiles; save a run to read again with -o run.zip")

var (
	errTooLarge      = errors.New("larger than the limit")
	errCutShort      = errors.New("it is cut short")
	errNoBreakSpaces = errors.New("it has no-break spaces, as text does that was copied from a web page or a chat; give the original file")
	gzipMagic        = []byte{0x1f, 0x8b}
)

// A reader collects the evidence from files of any kind.
type reader struct {
	Evidence
	budget   Budget
	saved    *Evidence
	log      gctrace.Log
	profiles map[kind][]*Profile
	// fileSize is the size of the file being read, or 0 if that is unknown.
	fileSize int64
}

// Read reads files, and detects the kind of each from its content. The path - is stdin. The error names each file that
// could not be read in full, and the evidence holds the rest; it is nil if nothing was read. Cancelling ctx ends a log.
func Read(ctx context.Context, paths []string, stdin io.Reader) (*Evidence, error) {
	r := reader{profiles: map[kind][]*Profile{}}
	var names []string
	var errs []error
	for _, path := range paths {
		name := path
		if path == "-" {
			name = "standard input"
		}
		names = append(names, name)
		if err := r.open(ctx, path, name, stdin); err != nil {
			if inPath, is := errors.AsType[*fs.PathError](err); is {
				err = inPath.Err
			}
			r.NoteLoss(name, err.Error(), "")
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	}
	r.Target, r.Partial = strings.Join(names, ", "), ctx.Err() != nil
	e := r.finish()
	if e.Empty() {
		return nil, cmp.Or(errors.Join(errs...), fmt.Errorf("%s: there is nothing to diagnose in it", r.Target))
	}
	return e, errors.Join(errs...)
}

func (r *reader) open(ctx context.Context, path, name string, input io.Reader) error {
	r.fileSize = 0
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		input = file
		if info, err := file.Stat(); err == nil {
			r.fileSize = info.Size()
		}
		if ctx.Err() != nil { // an earlier Ctrl-C ended a live run or a pipe, and this file is still to be read
			ctx = context.WithoutCancel(ctx)
		}
	}
	// A pipe may be silent for ever, and its read cannot be interrupted everywhere.
	piped, pipe := io.Pipe()
	defer piped.Close()
	defer context.AfterFunc(ctx, func() { _ = pipe.Close() })()
	go func() {
		_, err := io.Copy(pipe, bufio.NewReaderSize(struct{ io.Reader }{input}, 256<<10))
		pipe.CloseWithError(err)
	}()
	err := r.read(name, piped, true)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	return err
}

func (r *reader) read(name string, input io.Reader, mayUnzip bool) error {
	buffered := bufio.NewReaderSize(input, 64<<10)
	head, err := buffered.Peek(512)
	if len(head) == 0 {
		if errors.Is(err, io.EOF) {
			return errors.New("it is empty")
		}
		return err
	}
	switch {
	case bytes.HasPrefix(head, gzipMagic) && mayUnzip:
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return err
		}
		r.fileSize = 0
		return r.read(name, unzipped, false)
	case bytes.HasPrefix(head, []byte("PK\x03\x04")):
		return r.readSaved(buffered)
	case IsTrace(head):
		return r.readTrace(name, buffered)
	case isProtobuf(head):
		p, err := r.budget.ReadProfile(buffered)
		if err == nil {
			r.addProfile(name, p)
		}
		return err
	}
	return r.readText(name, buffered, notEvidenceError(head))
}

// IsTrace reports whether data starts with the header of an execution trace, of any Go version.
func IsTrace(data []byte) bool {
	return bytes.HasPrefix(data, []byte("go 1.")) && bytes.Contains(data[:min(len(data), 16)], []byte(" trace\x00"))
}

// isProtobuf reports whether head opens with one of a profile's fields, and has bytes that text does not.
func isProtobuf(head []byte) bool {
	field, wire := head[0]>>3, head[0]&7
	return field >= 1 && field <= 15 && (wire == 0 || wire == 2) && slices.ContainsFunc(head, func(c byte) bool { return c >= 1 && c <= 6 })
}

// notEvidenceError returns the error to report if a file with this start turns out to hold no evidence.
func notEvidenceError(head []byte) error {
	const wanted = "no gctrace log, pprof profile, goroutine dump, execution trace or saved run"
	media, _, _ := strings.Cut(http.DetectContentType(head), ";")
	switch {
	case bytes.Contains(head[:min(len(head), 24)], []byte(`"format":`)):
		return ErrResult
	case bytes.HasPrefix(head, []byte("\x7fELF")):
		return errors.New("it is a program; to start one, put -- before it")
	case media == "text/plain" && bytes.Contains(head, []byte("\u00a0")):
		return errNoBreakSpaces
	case media == "text/plain":
		return errors.New("it is text with no line such as \"gc 1 @0.012s 2%: …\" and no goroutine's stack; a Go program prints those lines to stderr under GODEBUG=gctrace=1")
	case media == "application/octet-stream":
		return errors.New("it is " + wanted)
	}
	return fmt.Errorf("it looks like %s, and is %s", media, wanted)
}

// readAll reads up to limit bytes, and fails if there are more. size is how many to expect, or 0 if that is unknown.
// Knowing it halves the peak memory, since nothing has to be copied.
func readAll(input io.Reader, size int64, limit int) (data []byte, err error) {
	tooLarge := fmt.Errorf("it is %w of %d MiB", errTooLarge, limit>>20)
	input = io.LimitReader(input, int64(limit)+1)
	switch {
	case size > int64(limit):
		return nil, tooLarge
	case size > 0:
		buffer := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
		_, err = buffer.ReadFrom(input)
		data = buffer.Bytes()
	default:
		data, err = io.ReadAll(input)
	}
	if len(data) > limit {
		return nil, tooLarge
	}
	return data, err
}

func (r *reader) readTrace(name string, input io.Reader) error {
	if r.Trace != nil {
		return fmt.Errorf("it is a second execution trace, and only %s is read", r.Trace.Source)
	}
	data, err := readAll(input, r.fileSize, MaxSize)
	if err != nil {
		return err
	}
	digest, err := tracedigest.Read(bytes.NewReader(data))
	if digest != nil { // also of the part before any damage
		r.Trace = &Trace{Data: data, Digest: digest, Source: name}
	}
	return err
}

// readText reads a profile's text form, or a log, which may hold both cycles and dumps.
func (r *reader) readText(name string, input io.Reader, notEvidence error) error {
	dumps := dumpReader{budget: &r.budget}
	var text *textReader
	err := eachLine(io.TeeReader(textfile.NewReader(input), &r.log), func(line []byte) error {
		if text != nil {
			return text.line(line)
		}
		text = newTextReader(line, &r.budget)
		return dumps.line(line)
	})
	file, found := r.log.EndFile(), dumps.finish()
	for _, dump := range found {
		dump.Source = name
		if dump.Truncated {
			r.NoteLoss(name, "the goroutine dump is cut short, so some goroutines are missing", "")
		}
		r.Dumps = append(r.Dumps, dump)
		r.addProfile(name, dump.profile())
	}
	unread := dumps.unreadError()
	switch {
	case unread == nil:
	case len(found) > 0 || file.Cycles > 0:
		r.NoteLoss(name, unread.Error(), "")
	case !errors.Is(notEvidence, errNoBreakSpaces):
		notEvidence = unread
	}
	switch {
	case err != nil:
		return err
	case text != nil && !text.isComplete():
		return errCutShort
	case text != nil:
		r.addProfile(name, &Profile{Profile: text.Profile})
		if text.unread > 0 {
			r.NoteLoss(name, fmt.Sprintf("lines of the profile that were not understood were left out: %d", text.unread), "")
		}
		if text.stats.complete {
			r.MemStats = append(r.MemStats, text.stats.finish())
		}
	case file.Cycles == 0 && len(found) == 0 && errors.Is(notEvidence, errNoBreakSpaces):
		return notEvidence
	case file.Damaged > 0 && file.Cycles == 0:
		return fmt.Errorf("line %d starts as a gctrace line, but is cut short or in the form of a newer Go, and no other can be read", file.FirstDamaged)
	case file.Damaged > 0:
		r.NoteLoss(name, fmt.Sprintf("gctrace lines that are cut short or garbled were left out: %d, the first at line %d", file.Damaged, file.FirstDamaged), "")
	case file.Cycles == 0 && len(found) == 0:
		return notEvidence
	}
	return nil
}

func (r *reader) addProfile(name string, p *Profile) {
	k := kindOf(p.Profile)
	if k == blockKind && len(p.Sample) == 0 {
		r.Note(name, "this mutex or block profile is empty", "call runtime.SetMutexProfileFraction(100) and runtime.SetBlockProfileRate(10000) at the start")
		return
	}
	p.Source = name
	r.profiles[k] = append(r.profiles[k], p)
}

func (r *reader) finish() *Evidence {
	for k, series := range r.profiles {
		sortByTime(k, series)
	}
	slices.SortStableFunc(r.MemStats, func(a, b MemStats) int { return cmp.Compare(a.TotalAlloc, b.TotalAlloc) })
	r.Goroutines = r.profiles[goroutineKind]
	r.SetProfiles(r.profiles[cpuKind], r.profiles[heapKind], r.profiles[mutexKind], r.profiles[blockKind])
	r.SetGC(r.log.Summary())
	if r.saved == nil {
		return &r.Evidence
	}
	r.saved.Fill(&r.Evidence)
	return r.saved
}
