package yamlfile

import (
	"fmt"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"
)

// Format is the version of config and layout files, and of those that name none. Keys may be added to a format, and
// are never changed.
const Format = 1

// takeFormat removes the key "format" from a file's root, and reports whether the rest can be read. The keys of
// another format may mean something else, so nothing is said of them.
func takeFormat(root *yaml.Node, r *Report) bool {
	line := 0 // of the key that was taken
	for i := 0; root.Kind == yaml.MappingNode && i+1 < len(root.Content); i += 2 {
		if root.Content[i].Value != "format" {
			continue
		}
		value := root.Content[i+1]
		n, err := strconv.Atoi(value.Value)
		switch {
		case line > 0:
			r.addAt(positionOf(root.Content[i]), Root, fmt.Sprintf(`key "format" is repeated; it is also on line %d`, line))
			return false
		case err == nil && n > Format:
			r.addAt(positionOf(value), Root, fmt.Sprintf("the file has format %d, and this fullbore reads format %d; upgrade it", n, Format))
			return false
		case n != Format:
			r.addAt(positionOf(value), Root, fmt.Sprintf("format is the version of the file's keys; write %d, or leave it out", Format))
			return false
		}
		line = root.Content[i].Line
		root.Content = slices.Delete(root.Content, i, i+2)
		i -= 2
	}
	return true
}
