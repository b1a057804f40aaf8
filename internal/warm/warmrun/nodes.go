package warmrun

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/input/textfile"
	"github.com/fullbore-go/fullbore/internal/warm"
)

const (
	maxNodesFile    = 1 << 20
	maxNodeProblems = 20
)

// columnNames may be a spreadsheet's heading or a host's name.
var columnNames = []string{"node", "nodes", "host", "hosts", "hostname", "address", "ip"}

// A nodeList gathers nodes, and what is wrong with them.
type nodeList struct {
	nodes    []string
	problems []error
}

func (c *Command) readNodes() ([]string, error) {
	var list nodeList
	// Split here, as a flag of the slice type would drop the empty value of an unset variable, and leave the site itself as the node.
	for _, given := range c.Options.Nodes {
		for text := range strings.SplitSeq(given, ",") {
			list.add("--node", text)
		}
	}
	for _, path := range c.NodeFiles {
		if err := list.addFile(path); err != nil {
			return nil, fmt.Errorf("--nodes-file: %w", err)
		}
	}
	distinct := len(slices.Compact(slices.Sorted(slices.Values(list.nodes))))
	if distinct > warm.MaxNodes {
		return nil, fmt.Errorf("%d nodes are more than the limit of %d", distinct, warm.MaxNodes)
	}
	return list.nodes, errors.Join(list.problems[:min(len(list.problems), maxNodeProblems)]...)
}

func (l *nodeList) add(place, text string) {
	_, err := warm.ParseNode(text)
	if len(strings.Fields(text)) > 1 || strings.ContainsAny(text, ",;") {
		err = errors.New("write one node on each line, and # before a title")
	}
	if err != nil {
		l.problems = append(l.problems, fmt.Errorf("%s: node %.100q: %w", place, text, err))
	}
	l.nodes = append(l.nodes, text)
}

// addFile skips only comments. A line that was taken for a title could be a node that is never purged.
func (l *nodeList) addFile(path string) error {
	text, err := textfile.Read(path, maxNodesFile)
	if err != nil {
		return err
	}
	before := len(l.nodes)
	for number, line := range textfile.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		line = strings.Trim(line, " \t\"',;\u00a0\ufeff")
		if len(l.nodes) == before && slices.Contains(columnNames, strings.ToLower(line)) {
			return fmt.Errorf("%s:%d: %q can be a heading or a node; put # before a heading, or give the node its port", path, number, line)
		}
		if line != "" {
			l.add(fmt.Sprintf("%s:%d", path, number), line)
		}
	}
	if len(l.nodes) == before { // going on would send everything to the site itself
		return fmt.Errorf("%s names no node", path)
	}
	return nil
}
