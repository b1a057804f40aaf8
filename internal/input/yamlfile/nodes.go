package yamlfile

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
)

// Limits on a file once its aliases are expanded.
const (
	maxValues     = 1_000_000
	maxText       = 4 * MaxSize
	maxMergeDepth = 32
)

// MaxKeySize is the length of the longest key.
const MaxKeySize = 256

func positionOf(n *yaml.Node) Position { return Position{n.Line, n.Column} }

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func shapeOf(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "keys"
	case yaml.SequenceNode:
		return "a list"
	default:
		return "a single value"
	}
}

// visit follows an alias and counts the node against the limits. Past them it returns nil.
func (d *decoder) visit(n *yaml.Node) *yaml.Node {
	if d.report.unread[Root] {
		return nil
	}
	at := positionOf(n)
	if n.Alias != nil {
		n = n.Alias
	}
	d.values++
	d.text += len(n.Value)
	if d.values > maxValues || d.text > maxText {
		d.giveUp(at, fmt.Sprintf("with its aliases expanded, the file has more than %d values or %d MiB", maxValues, maxText>>20))
		return nil
	}
	return n
}

func (d *decoder) giveUp(at Position, why string) {
	d.report.addAt(at, Root, why)
	d.report.unread[Root] = true
}

type entry struct{ key, value *yaml.Node }

// entries lists a mapping with its merge keys resolved: its own keys win, then earlier merges.
func (d *decoder) entries(mapping *yaml.Node, at Path) []entry {
	return d.appendEntries(nil, mapping, at, map[string]bool{}, 0)
}

func (d *decoder) appendEntries(entries []entry, mapping *yaml.Node, at Path, taken map[string]bool, depth int) []entry {
	var merges []*yaml.Node
	lines := map[string]int{}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key := d.visit(mapping.Content[i])
		value := mapping.Content[i+1]
		switch {
		case key == nil:
			return nil
		case key.Kind != yaml.ScalarNode || len(key.Value) > MaxKeySize:
			d.report.addAt(positionOf(key), at, fmt.Sprintf("a key must be a single value of at most %d bytes", MaxKeySize))
			continue
		case lines[key.Value] > 0:
			d.report.addAt(positionOf(key), at, fmt.Sprintf("key %q is repeated; it is also on line %d", key.Value, lines[key.Value]))
			continue
		case key.ShortTag() == "!!merge":
			merges = []*yaml.Node{value}
			if value.Kind == yaml.SequenceNode {
				merges = value.Content
			}
		case !taken[key.Value]:
			taken[key.Value] = true
			entries = append(entries, entry{key, value})
		}
		lines[key.Value] = key.Line
	}
	for _, merge := range merges {
		merged := d.visit(merge)
		switch {
		case merged == nil:
			return nil
		case merged.Kind != yaml.MappingNode:
			d.report.addAt(positionOf(merge), at, "<< merges keys, not "+shapeOf(merged))
		case depth == maxMergeDepth:
			d.giveUp(positionOf(merge), fmt.Sprintf("merges are more than %d deep, or one includes itself", maxMergeDepth))
		default:
			entries = d.appendEntries(entries, merged, at, taken, depth+1)
		}
	}
	return entries
}

// expand replaces each ${NAME} with its value, which is not read again. $${ stands for ${.
func (d *decoder) expand(text string) (string, error) {
	var expanded strings.Builder
	var unset []string
	for d.text <= maxText {
		before, after, found := strings.Cut(text, "${")
		if !found {
			break
		}
		expanded.WriteString(before)
		if strings.HasSuffix(before, "$") {
			expanded.WriteByte('{')
			text = after
			continue
		}
		name, rest, closed := strings.Cut(after, "}")
		if !closed || !isEnvName(name) {
			return "", errBadReference
		}
		value, set := d.lookupEnv(name)
		if !set {
			unset = append(unset, name)
		}
		expanded.WriteString(value)
		d.text += len(value)
		text = rest
	}
	switch {
	case d.text > maxText:
		return "", fmt.Errorf("with ${NAME} expanded, the file has more than %d MiB", maxText>>20)
	case len(unset) > 0:
		return "", fmt.Errorf("the environment does not set %s", strings.Join(unset, " or "))
	}
	return expanded.String() + text, nil
}

var errBadReference = errors.New("${ must be followed by a name and }, with no default; write $${ for the text itself")

func isEnvName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
}
