package warmrun

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/internal/admin"
	"github.com/fullbore-go/fullbore/internal/exit"
	"github.com/fullbore-go/fullbore/internal/urllist"
	"github.com/fullbore-go/fullbore/internal/warm"
)

// A job is one run of a command.
type job struct {
	run  *warm.Run
	view *view

	inStream  atomic.Bool
	inputRead atomic.Bool
}

// Run does what the flags and the URLs given say, and returns an error for package exit.
func (f *Flags) Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) error {
	if len(args) == 0 && len(f.from) == 0 {
		return exit.BadInputf("give URLs, or --from with a list, a sitemap or - for stdin")
	}
	options, flagErr := f.read()
	urls, argErr := parseArguments(args)
	sources, sourceErr := openSources(f.from, stdin)
	defer closeSources(sources)
	if err := errors.Join(flagErr, argErr, sourceErr); err != nil {
		return exit.BadInput(err)
	}
	j := &job{view: newView(f, stdout, stderr)}
	options.Report, options.Unfinished = j.view.result, func(*urllist.Entry, string) {}
	var failures *failureFile
	if f.failures != "" && !options.DryRun {
		var err error
		if failures, err = createFailureFile(f.failures, sources); err != nil {
			return exit.BadInput(err)
		}
		options.Unfinished = failures.add
	}
	j.run = warm.Start(ctx, options)
	if f.admin != "" {
		port, err := admin.Start(f.admin, admin.Sources{Metrics: j.run, Ready: func() bool { return ctx.Err() == nil }})
		if err != nil {
			return errors.Join(err, j.run.Finish())
		}
		defer port.Close()
		j.view.say(fmt.Sprintf("admin port open on %s", port.Address()))
	}

	stopped := j.work(func() { j.read(urls, sources, f.allowHosts) })
	closeSources(sources) // some systems cannot replace an open file
	s := j.view.summary(j.run, stopped, j.inputRead.Load())
	s.streaming = j.inStream.Load()
	var saveErr error
	if failures != nil {
		s.FailuresFile, saveErr = failures.close(s.BadLines == 0 && !s.InputUnread)
	}
	return errors.Join(saveErr, j.view.finish(s))
}

// work reads and works until both are done, and returns why the run stopped early, if it did.
func (j *job) work(read func()) (stopped error) {
	reading, finished := make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(reading)
		read()
	}()
	ticker := time.NewTicker(200 * time.Millisecond)
	defer ticker.Stop()
	for finishing := false; ; {
		select {
		case stopped = <-finished:
			return stopped
		case <-reading:
			reading = nil
		case <-ticker.C:
			j.view.progress(j.run, j.inputRead.Load())
		}
		// After a stop, files are still read to their end, so that what was not done is known. A stream has no end.
		if !finishing && (reading == nil || j.inStream.Load() && j.run.Stopped()) {
			finishing = true
			go func() { finished <- j.run.Finish() }()
		}
	}
}

func (j *job) read(urls []urllist.URL, sources []source, allowHosts []string) {
	for i, u := range urls {
		if err := j.Found(&urllist.Entry{URL: u}); err != nil {
			j.Problem(fmt.Sprint("URL ", i+1), err)
		}
	}
	reader := urllist.Reader{Sink: j, Fetch: j.run.Fetch, AllowHosts: allowHosts}
	for _, s := range sources {
		var err error
		if j.inStream.Store(s.isStream()); s.file != nil {
			err = reader.Read(s.name, s.file)
		} else {
			err = reader.ReadURL(s.url)
		}
		switch {
		case errors.Is(err, urllist.ErrStop):
			return
		case err != nil:
			j.view.problem("", err)
		}
	}
	j.inputRead.Store(true)
}

// Found and the three after it make a job a urllist.Sink.
func (j *job) Found(e *urllist.Entry) error {
	err := j.run.Add(e, j.inStream.Load())
	if err == nil && j.inStream.Load() && j.run.Stopped() {
		return urllist.ErrStop // leave the rest of a queue to whoever reads it next
	}
	return err
}

func (j *job) Problem(place string, err error) { j.view.problem(place, err) }

func (j *job) Heading(place, text string) {
	j.view.say(fmt.Sprintf("%s: taken for a heading: %.60s", place, text))
}

func (j *job) Skipped(place string, u urllist.URL) { j.view.otherHost(place, u) }
