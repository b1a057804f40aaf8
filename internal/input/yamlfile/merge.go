package yamlfile

import "maps"

// Extend returns a Report with a Source of its own, into which files can be merged. source may be nil.
func Extend(source *Source) *Report {
	own := &Source{Includes: map[string][]string{}, positions: map[Path]Place{}}
	if source != nil {
		own.File = source.File
		maps.Copy(own.Includes, source.Includes)
		maps.Copy(own.positions, source.positions)
	}
	return &Report{source: own, unread: map[Path]bool{}}
}

// Merge takes over the places and problems of another file, whose values were added to those of r, which
// comes from Decode or Extend. move gives the path that each now has, or false for one that was left out.
func (r *Report) Merge(other *Report, move func(Path) (Path, bool)) {
	for at, place := range other.source.positions {
		if to, ok := move(at); ok {
			r.source.positions[to] = place
		}
	}
	for at, unread := range other.unread {
		if to, ok := move(at); ok && unread {
			r.unread[to] = true
		}
	}
	for _, p := range other.problems {
		p.Path, _ = move(p.Path)
		r.problems = append(r.problems, p)
	}
}

// MarkUnread says that a value is incomplete because of a problem that is reported already.
func (r *Report) MarkUnread(at Path) { r.unread[at] = true }
