package warmrun

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/internal/admin"
	"github.com/fullbore-go/fullbore/internal/output/exit"
	"github.com/fullbore-go/fullbore/internal/warm"
	"github.com/fullbore-go/fullbore/internal/warm/urllist"
)

// A job is one run of a command.
type job struct {
	run  *warm.Run
	view *view

	inStream       atomic.Bool
	awaitingStream atomic.Bool // blocked in a read of a stream
	inputRead      atomic.Bool
}

// Run carries out the command on the URLs in args and its sources. Its error is one for package exit.
func (c *Command) Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) error {
	if len(args) == 0 && len(c.From) == 0 {
		return exit.BadInputf("give URLs, or --from with a list, a sitemap or - for stdin")
	}
	if len(c.Tags) > 0 && c.ThenWarm && (len(args) > 1 || len(c.From) > 0) {
		return exit.BadInputf("with --tag, each purge would undo the warming before it; purge with one URL, and then run warm")
	}
	options, flagErr := c.runOptions()
	urls, argErr := parseArguments(args)
	sources, sourceErr := openSources(c.From, stdin)
	defer closeSources(sources)
	if err := errors.Join(flagErr, argErr, sourceErr); err != nil {
		return exit.BadInput(err)
	}
	j := &job{view: newView(c, stdout, stderr)}
	var failures *failureFile
	options.Report = j.view.result
	options.Unfinished = func(task *urllist.Entry, why string) {
		if failures != nil {
			failures.add(task, why)
		}
	}
	j.run = warm.Start(ctx, options)
	if c.AdminAddress != "" {
		port, err := admin.Start(c.AdminAddress, admin.Sources{Metrics: j.run, Ready: func() bool { return ctx.Err() == nil }})
		if err != nil {
			return errors.Join(err, j.run.Finish())
		}
		defer port.Close()
		j.view.note(fmt.Sprintf("admin port open on %s", port.Address()))
	}
	if c.FailuresFile != "" && !options.DryRun { // last, since it empties the file of an earlier run
		var err error
		failures, err = createFailureFile(c.FailuresFile, sources)
		if err != nil {
			return errors.Join(exit.BadInput(err), j.run.Finish())
		}
	}

	reader := urllist.Reader{
		Sink: j, Fetch: j.run.Fetch, AllowHosts: c.AllowHosts, CSV: c.CSV, Column: c.CSVColumn, Action: string(options.Action),
	}
	stopped := j.readAndWait(func() { j.read(urls, sources, &reader) })
	closeSources(sources) // some systems cannot replace an open file
	s := j.view.summary(j.run, stopped, j.inputRead.Load())
	s.streaming = j.inStream.Load()
	s.fetching = slices.ContainsFunc(sources, func(s source) bool { return s.file == nil })
	var saveErr error
	if failures != nil {
		s.FailuresFile, saveErr = failures.close(s.BadLines == 0 && !s.InputUnread)
	}
	return errors.Join(saveErr, j.view.finish(s))
}

// readAndWait reads the input while the run works on it, until both are done. It returns why the run stopped early, if it did.
func (j *job) readAndWait(read func()) (stopped error) {
	reading := make(chan struct{})
	finished := make(chan error, 1)
	go func() {
		defer close(reading)
		read()
	}()
	ticker := time.NewTicker(200 * time.Millisecond)
	defer ticker.Stop()
	finishing := false
	for {
		select {
		case stopped = <-finished:
			return stopped
		case <-reading:
			reading = nil
		case <-ticker.C:
			j.view.progress(j.run, j.inputRead.Load())
		}
		// After a stop, files are still read to their end, so that what was not done is known. A stream has no end.
		streamAbandoned := j.run.Stopped() && j.awaitingStream.Load()
		if !finishing && (reading == nil || streamAbandoned) {
			finishing = true
			go func() { finished <- j.run.Finish() }()
		}
	}
}

func (j *job) read(urls []urllist.URL, sources []source, reader *urllist.Reader) {
	for i, u := range urls {
		if err := j.Found(&urllist.Entry{URL: u}); err != nil {
			j.Problem(fmt.Sprint("URL ", i+1), err)
		}
	}
	whole := true
	for _, s := range sources {
		var err error
		j.inStream.Store(s.isStream())
		switch {
		case s.isStream():
			err = reader.ReadStream(s.name, stream{s.file, j})
		case s.file != nil:
			err = reader.Read(s.name, s.file)
		default:
			err = reader.ReadURL(s.url)
		}
		switch {
		case errors.Is(err, urllist.ErrStop):
			whole = false
		case err != nil:
			j.view.problem("", err)
		}
	}
	j.inputRead.Store(whole)
}

// A stream is read no further after a stop, which leaves the rest of a queue to its next reader. The
// lines already taken from it are still counted.
type stream struct {
	from io.Reader
	job  *job
}

func (s stream) Read(p []byte) (int, error) {
	if s.job.run.Stopped() {
		return 0, urllist.ErrStop
	}
	s.job.awaitingStream.Store(true)
	defer s.job.awaitingStream.Store(false)
	return s.from.Read(p)
}

// Found and the methods below it implement urllist.Sink.
func (j *job) Found(e *urllist.Entry) error { return j.run.Add(e, j.inStream.Load()) }

func (j *job) Problem(place string, err error) { j.view.problem(place, err) }

func (j *job) Heading(place, text string) {
	j.view.heading(place, text, j.inStream.Load())
}

func (j *job) Ignored(place, key string) {
	j.view.note(fmt.Sprintf("%s: the key %.40q is not a task's, and is ignored", place, key))
}

func (j *job) Skipped(place string, u urllist.URL) { j.view.otherHost(place, u) }
