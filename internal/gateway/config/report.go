package config

import (
	"errors"

	"github.com/fullbore-go/fullbore/internal/input/pemfile"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// The paths of the lists and mappings at the top of a file.
const (
	listenPath    yamlfile.Path = "listen"
	upstreamsPath yamlfile.Path = "upstreams"
	routesPath    yamlfile.Path = "routes"
)

// A report gathers the problems of one Config, and reads each file that it names once.
type report struct {
	*yamlfile.Report
	files      TLSFiles
	keyFiles   map[string]error // the result of reading each key_file
	usersFiles map[string]error // and each users_file
	disk       diskReport
}

// newReport takes a nil source to name places by their paths alone.
func newReport(source *yamlfile.Source) *report { return reportFrom(yamlfile.NewReport(source)) }

func reportFrom(problems *yamlfile.Report) *report {
	return &report{Report: problems, keyFiles: map[string]error{}, usersFiles: map[string]error{}}
}

// addError reports each of the errors joined in err, which may be nil, at the key that it names.
func (r *report) addError(at yamlfile.Path, err error) {
	if err == nil {
		return
	}
	var joined interface{ Unwrap() []error }
	var inFile pemfile.FileError
	switch {
	case errors.As(err, &joined):
		for _, one := range joined.Unwrap() {
			r.addError(at, one)
		}
	case errors.As(err, &inFile):
		r.Addf(at.Key(inFile.Role), "%v", err)
	default:
		r.Addf(at, "%v", err)
	}
}
