package evidence

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/fullbore-go/fullbore/internal/diagnose/gctrace"
	"github.com/fullbore-go/fullbore/internal/load/result"
)

// savedFormat is the version of a saved run. Keys and files may be added to a format, and are never changed.
const savedFormat = 1

const (
	indexFile = "run.json"
	loadFile  = "load.json"
	dumpsFile = "dumps.json"
)

// An index is the file that describes a saved run: a zip archive whose other files Go's own tools open.
type index struct {
	Format     int              `json:"format"`
	Target     string           `json:"target"`
	Live       bool             `json:"live"`
	Window     Window           `json:"window"`
	Partial    bool             `json:"partial"`
	GoVersion  string           `json:"go_version,omitempty"`
	CPU        *entry           `json:"cpu,omitempty"`
	Heaps      []*entry         `json:"heaps,omitempty"`
	Allocs     *entry           `json:"allocs,omitempty"`
	Mutex      *entry           `json:"mutex,omitempty"`
	Block      *entry           `json:"block,omitempty"`
	Goroutines []*entry         `json:"goroutines,omitempty"`
	Trace      *entry           `json:"trace,omitempty"`
	Dumps      *entry           `json:"dumps,omitempty"`
	Load       *entry           `json:"load,omitempty"`
	MemStats   []MemStats       `json:"mem_stats,omitempty"`
	GC         *gctrace.Summary `json:"gc,omitempty"`
	Host       *Host            `json:"host,omitempty"`
	Notes      []Note           `json:"notes,omitempty"`
}

// An entry points to another file of the archive.
type entry struct {
	File       string `json:"file"`
	Window     Window `json:"window,omitzero"`
	Cumulative bool   `json:"cumulative,omitempty"`
}

// Save writes the evidence as a saved run, which Read takes.
func (e *Evidence) Save(to io.Writer) error {
	w := archiveWriter{archive: zip.NewWriter(to), window: e.Window}
	x := index{
		Format: savedFormat, Target: e.Target, Live: e.Live, Window: e.Window, Partial: e.Partial, GoVersion: e.GoVersion,
		MemStats: e.MemStats, GC: e.GC, Host: e.Host, Notes: e.Notes,
		CPU: w.profile("cpu", e.CPU), Allocs: w.profile("allocs", e.Allocs), Mutex: w.profile("mutex", e.Mutex), Block: w.profile("block", e.Block),
		Heaps: w.series("heap", e.Heaps), Goroutines: w.series("goroutine", e.Goroutines),
	}
	if e.Trace != nil {
		x.Trace = w.file("trace.out", func(to io.Writer) error { _, err := to.Write(e.Trace.Data); return err })
		x.Trace.Window = e.Trace.Window
	}
	if len(e.Dumps) > 0 {
		x.Dumps = w.file(dumpsFile, func(to io.Writer) error { return json.NewEncoder(to).Encode(e.Dumps) })
	}
	if e.Load != nil {
		x.Load = w.file(loadFile, func(to io.Writer) error { return result.WriteJSON(to, e.Load) })
	}
	w.file(indexFile, func(to io.Writer) error { return json.NewEncoder(to).Encode(x) })
	return errors.Join(w.err, w.archive.Close())
}

// A archiveWriter writes the files of a saved run. After an error it writes no more, and keeps that error.
type archiveWriter struct {
	archive *zip.Writer
	window  Window
	err     error
}

func (w *archiveWriter) file(name string, write func(io.Writer) error) *entry {
	if w.err == nil {
		var to io.Writer
		to, w.err = w.archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: w.window.Start})
		if w.err == nil {
			w.err = write(to)
		}
	}
	return &entry{File: name}
}

func (w *archiveWriter) profile(name string, p *Profile) *entry {
	if p == nil {
		return nil
	}
	saved := w.file(name+".pb.gz", p.Write)
	saved.Window, saved.Cumulative = p.Window, p.Cumulative
	return saved
}

func (w *archiveWriter) series(name string, series []*Profile) (entries []*entry) {
	for i, p := range series {
		entries = append(entries, w.profile(fmt.Sprintf("%s-%d", name, i+1), p))
	}
	return entries
}

func (r *reader) readSaved(input io.Reader) error {
	if r.saved != nil {
		return errors.New("it is a second saved run; to compare two, name the earlier with --baseline")
	}
	data, err := readAll(input, r.fileSize, MaxSize)
	if err != nil {
		return err
	}
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return errors.New("it is a zip archive that is cut short or damaged")
	}
	r.budget.extra = maxMemory / 2 // a run also holds the differences between its profiles
	u := archiveReader{archive: archive, bytesLeft: 2 * MaxSize, budget: &r.budget}
	var x index
	u.file(&entry{File: indexFile}, func(data []byte) error { return json.Unmarshal(data, &x) })
	switch {
	case x.Format > savedFormat:
		return fmt.Errorf("a newer fullbore saved it, in format %d; this one reads format %d", x.Format, savedFormat)
	case x.Format < 1 || len(u.errs) > 0:
		return errors.New("it is a zip archive, but no saved run; unpack it and name its files")
	}
	r.saved = u.evidence(&x)
	return errors.Join(u.errs...)
}

// An archiveReader reads the files of a saved run. It collects errors, and goes on with the next file.
type archiveReader struct {
	archive *zip.Reader
	budget  *Budget
	// bytesLeft is how many more bytes may be unpacked.
	bytesLeft int
	errs      []error
}

func (u *archiveReader) evidence(x *index) *Evidence {
	e := &Evidence{
		Target: x.Target, Live: x.Live, Window: x.Window, Partial: x.Partial, GoVersion: x.GoVersion,
		MemStats: x.MemStats, GC: x.GC, Host: x.Host, Notes: x.Notes,
		CPU: u.profile(x.CPU, cpuKind), Allocs: u.profile(x.Allocs, heapKind), Mutex: u.profile(x.Mutex, mutexKind), Block: u.profile(x.Block, blockKind),
		Heaps: u.series(x.Heaps, heapKind), Goroutines: u.series(x.Goroutines, goroutineKind),
	}
	u.file(x.Trace, func(data []byte) error { e.Trace = &Trace{Data: data, Window: x.Trace.Window}; return nil })
	u.file(x.Dumps, func(data []byte) error {
		if err := u.budget.charge(len(data) + frameBytes*bytes.Count(data, []byte("{"))); err != nil {
			return err
		}
		var dumps []Dump
		err := json.Unmarshal(data, &dumps)
		for i := range dumps {
			e.Dumps = append(e.Dumps, &dumps[i])
		}
		return err
	})
	u.file(x.Load, func(data []byte) error {
		sweeps, err := result.Read(loadFile, bytes.NewReader(data))
		if err == nil {
			e.Load = sweeps[0].Runs[0]
		}
		return err
	})
	return e
}

func (u *archiveReader) file(saved *entry, read func([]byte) error) {
	if saved == nil || u.bytesLeft < 0 {
		return
	}
	var data []byte
	file, err := u.archive.Open(saved.File)
	if err == nil {
		defer file.Close()
		data, err = readArchived(file)
	}
	u.bytesLeft -= len(data)
	if u.bytesLeft < 0 || errors.Is(err, errTooLarge) {
		u.bytesLeft, err = -1, errors.New("the run unpacks to more than its limit")
	}
	if err == nil {
		err = read(data)
	}
	if err != nil {
		u.errs = append(u.errs, fmt.Errorf("its file %.80s: %s", saved.File, err.Error()))
	}
}

func readArchived(file fs.File) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return readAll(file, info.Size(), MaxSize)
}

func (u *archiveReader) profile(saved *entry, want kind) (found *Profile) {
	u.file(saved, func(data []byte) error {
		p, err := u.budget.ReadProfile(bytes.NewReader(data))
		if err != nil {
			return err
		}
		if !p.is(want) {
			return fmt.Errorf("it is no %s profile", want)
		}
		p.Window = saved.Window
		p.Cumulative = saved.Cumulative
		found = p
		return nil
	})
	return found
}

func (u *archiveReader) series(entries []*entry, want kind) (series []*Profile) {
	for _, saved := range entries {
		if p := u.profile(saved, want); p != nil {
			series = append(series, p)
		}
	}
	return series
}

// is reports whether p is of a kind. Mutex and block profiles match each other, since empty ones look the same.
func (p *Profile) is(want kind) bool {
	got := kindOf(p.Profile)
	return got == want || got == blockKind && want == mutexKind || got == mutexKind && want == blockKind
}
