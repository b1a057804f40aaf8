package policy

import (
	"maps"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A nameSet holds field names in all the spellings that are message.Alike.
type nameSet struct {
	names   []string
	lengths uint64 // a bit for each, modulo 64, which rules out most fields at once
}

func newNameSet(names ...string) (s nameSet) {
	s.add(names...)
	return s
}

func (s *nameSet) add(names ...string) {
	for _, name := range names {
		if !s.has([]byte(name)) {
			s.names, s.lengths = append(s.names, name), s.lengths|1<<(len(name)%64)
		}
	}
}

func (s *nameSet) has(name []byte) bool {
	return s.lengths&(1<<(uint(len(name))%64)) != 0 && slices.ContainsFunc(s.names, func(own string) bool { return message.Alike(name, own) })
}

func (s *nameSet) removeFrom(fields []message.Field) []message.Field {
	kept := 0
	for i := range fields {
		if !s.has(fields[i].Name) {
			if kept != i {
				fields[kept] = fields[i]
			}
			kept++
		}
	}
	return fields[:kept]
}

// onlyField returns the field with a name, or nil, and whether there is any in any spelling. A credential
// that comes twice counts for nothing, since the server might read the one that was not checked.
func onlyField(fields []message.Field, name string) (f *message.Field, present bool) {
	for i := range fields {
		if !message.Alike(fields[i].Name, name) {
			continue
		}
		if present || !message.EqualFold(fields[i].Name, name) {
			return nil, true
		}
		f, present = &fields[i], true
	}
	return f, present
}

func sortedNames(headers map[string]string) []string { return slices.Sorted(maps.Keys(headers)) }

func newFields(headers map[string]string) (fields []message.Field) {
	for _, name := range sortedNames(headers) {
		fields = append(fields, message.NewField(name, headers[name]))
	}
	return fields
}
