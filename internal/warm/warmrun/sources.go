package warmrun

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/fullbore-go/fullbore/internal/warm/urllist"
)

// A source is one place that URLs come from: a URL to fetch a list from, or an open file.
type source struct {
	name string
	url  urllist.URL
	file io.Reader
	info os.FileInfo // nil unless it is a file on disk
}

// isStream reports whether the source may stay open for ever.
func (s source) isStream() bool { return s.file != nil && s.info == nil }

func parseArguments(args []string) (urls []urllist.URL, err error) {
	for _, arg := range args {
		if !strings.Contains(arg, "://") {
			if _, err := os.Stat(arg); err == nil || arg == "-" {
				return nil, fmt.Errorf("%s is not a URL; to read URLs from it, write --from %[1]s", arg)
			}
			arg = "http://" + arg
		}
		u, err := urllist.ParseURL(arg)
		if err != nil {
			return nil, fmt.Errorf("URL %d: %w", len(urls)+1, err)
		}
		urls = append(urls, u)
	}
	return urls, nil
}

// openSources opens every file before anything is sent, so that a mistyped name costs nothing. The caller
// closes the sources, also after an error.
func openSources(names []string, stdin io.Reader) (sources []source, err error) {
	for _, name := range names {
		s, err := openSource(name, stdin)
		sources = append(sources, s)
		if err != nil {
			return sources, fmt.Errorf("--from: %w", err)
		}
	}
	return sources, nil
}

func openSource(name string, stdin io.Reader) (s source, err error) {
	s.name = name
	switch {
	case name == "-":
		s.name = "stdin"
		s.file = stdin
	case strings.Contains(name, "://"):
		s.url, err = urllist.ParseURL(name)
	default:
		s.file, err = os.Open(name)
	}
	file, isFile := s.file.(*os.File)
	if err != nil || !isFile {
		return s, err
	}
	info, _ := file.Stat() // one that cannot be examined is read as a stream
	if info != nil && info.IsDir() {
		return s, errors.New(name + " is a folder")
	}
	if info != nil && info.Mode().IsRegular() {
		s.info = info
	}
	return s, nil
}

func closeSources(sources []source) {
	for _, s := range sources {
		if file, ok := s.file.(*os.File); ok && file != os.Stdin {
			_ = file.Close() // it was only read
		}
	}
}
