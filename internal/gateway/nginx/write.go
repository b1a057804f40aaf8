package nginx

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// write spells the file as a person would: what routes share is said once, and each has a comment on its origin.
func write(out *file, source string, losses []string) ([]byte, error) {
	w := writer{anchors: map[string]int{}, shared: map[string]*yaml.Node{}}
	top := w.encode(out)
	sites := &yaml.Node{Kind: yaml.SequenceNode}
	for _, site := range out.sites {
		sites.Content = append(sites.Content, w.site(site)...)
	}
	if len(sites.Content) > 0 {
		put(top, "routes", sites)
	}
	if log := keyOf(top, "access_log"); log != nil {
		log.HeadComment = "One log for all routes, with a JSON line for each request."
	}
	shorten(top)
	w.shareRepeats(sites)
	chooseStyle(top, 0)

	var text bytes.Buffer
	header := []string{"Imported from " + source + `. "Moving from nginx" in the manual says what differs everywhere.`}
	header = append(header, out.notes...)
	if len(losses) > 0 {
		header = append(header, "", "Not carried over:")
	}
	for _, line := range header {
		fmt.Fprintln(&text, strings.TrimSpace("# "+printable.Line(line)))
	}
	for _, line := range losses {
		fmt.Fprintln(&text, "#   "+printable.Line(line))
	}
	body, err := yaml.Dump(top, yaml.WithIndent(2), yaml.WithLineWidth(-1), yaml.WithCompactSeqIndent(false))
	if w.err != nil || err != nil {
		return nil, fmt.Errorf("cannot write the configuration: %w", cmp.Or(w.err, err))
	}
	for line := range strings.Lines("\n" + string(body)) {
		if strings.HasPrefix(line, "  # server") || line == "upstreams:\n" || line == "routes:\n" {
			if !bytes.HasSuffix(text.Bytes(), []byte("\nroutes:\n")) {
				text.WriteByte('\n')
			}
		}
		text.WriteString(line)
	}
	return text.Bytes(), nil
}

type writer struct {
	err error
	// anchors counts the uses of each name.
	anchors map[string]int
	// shared holds the first of each long value, by its key and text.
	shared map[string]*yaml.Node
}

func (w *writer) encode(value yamlValue) *yaml.Node {
	node := new(yaml.Node)
	w.err = cmp.Or(w.err, node.Encode(value))
	return node
}

// A yamlValue is one of the two types that are encoded whole.
type yamlValue interface{ isYAML() }

func (*file) isYAML()  {}
func (*route) isYAML() {}

// site returns a group for the site's first listener, and one that repeats it for each other.
func (w *writer) site(site siteGroup) (nodes []*yaml.Node) {
	listeners := site.listeners
	if listeners == nil {
		listeners = []string{""}
	}
	whole := route{children: site.routes}
	if only := site.routes[0]; len(site.routes) == 1 && only.children == nil && only.Match.conditions() == 0 && only.Match.hasNoPath() {
		whole = only
	}
	whole.title = site.title
	for _, listener := range listeners {
		m := match{Listener: listener, Hosts: site.hosts}
		if len(m.Hosts) == 1 {
			m.Host, m.Hosts = m.Hosts[0], nil
		}
		if nodes == nil {
			whole.Match = m
			nodes = append(nodes, w.route(whole))
			if group := nodes[0]; len(group.Content) == 2 && whole.children != nil { // it says nothing but its routes
				nodes = group.Content[1].Content
				nodes[0].HeadComment = strings.TrimSpace(group.HeadComment + "\n" + nodes[0].HeadComment)
			}
			continue
		}
		if nodes[0].Anchor == "" {
			nodes[0].Anchor = w.anchor("site")
		}
		repeat := w.encode(&route{Match: m})
		merge := &yaml.Node{Kind: yaml.ScalarNode, Value: "<<"}
		repeat.Content = append([]*yaml.Node{merge, aliasOf(nodes[0])}, repeat.Content...)
		nodes = append(nodes, repeat)
	}
	return nodes
}

func (m match) hasNoPath() bool { return m.Path == "" && m.PathPrefix == "" && m.PathRegex == "" }

func (w *writer) route(r route) *yaml.Node {
	node := w.encode(&r)
	node.Style = 0
	node.HeadComment = strings.TrimSpace(printable.Line(r.title) + "\n" + printable.Line(r.note))
	if r.children == nil {
		return node
	}
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, child := range r.children {
		list.Content = append(list.Content, w.route(child))
	}
	hoist(node, r.children, list.Content)
	put(node, "routes", list)
	return node
}

// A sharedKey is one that a group can state for its children.
type sharedKey struct {
	name string
	// ignoredBy reports whether a child that lacks the key may inherit it without harm.
	ignoredBy func(*route) bool
	// addsUp says that a child's own value would not replace the group's.
	addsUp bool
}

func hasNoUpstream(r *route) bool { return r.Upstream == "" }

func isClosed(r *route) bool { return r.closed }

var sharedKeys = []sharedKey{
	{"allow", isClosed, true},
	{"deny", isClosed, true},
	{"auth", isClosed, true},
	{"max_body", hasNoUpstream, true},
	{"buffer_request", hasNoUpstream, false},
	{"timeouts", hasNoUpstream, false},
	{"rewrite", hasNoUpstream, false},
	{"rewrite_location", hasNoUpstream, false},
	{"request_headers", hasNoUpstream, false},
	{"response_headers", isClosed, false},
	{"compress", (*route).answersItself, false},
	{"error_pages", func(r *route) bool { return r.Redirect != nil || r.closed }, false},
}

// hoist moves to a group the most common value of each key that all its children have, or can ignore.
func hoist(group *yaml.Node, children []route, nodes []*yaml.Node) {
	for _, key := range sharedKeys {
		uses := map[string]int{}
		var best *yaml.Node
		isNeeded := true
		for i, node := range nodes {
			value := valueOf(node, key.name)
			if value == nil {
				isNeeded = isNeeded && !slices.ContainsFunc(leaves(children[i:i+1]), func(r *route) bool { return !key.ignoredBy(r) })
				continue
			}
			uses[spell(value)]++
			if best == nil || uses[spell(value)] > uses[spell(best)] {
				best = value
			}
		}
		if !isNeeded || best == nil || uses[spell(best)] < 2 || key.addsUp && len(uses) > 1 || dependsOnMatch(key.name, best) {
			continue
		}
		put(group, key.name, best)
		for _, node := range nodes {
			if value := valueOf(node, key.name); value != nil && spell(value) == spell(best) {
				remove(node, key.name)
			}
		}
	}
}

func dependsOnMatch(key string, value *yaml.Node) bool {
	return strings.Contains(spell(value), "{{param ") || key == "rewrite" && (valueOf(value, "prefix") != nil || valueOf(value, "path") != nil)
}

// shortForms gives, for a key, the one of its own keys that may stand for the whole mapping.
var shortForms = map[string]string{
	"listen": "address", "servers": "url", "files": "root", "respond": "status", "client_certs": "ca", "forward": "url",
}

// listsOfOne are the keys whose list of one item reads better as that item.
var listsOfOne = []string{"listen", "tls", "index", "rate_limit"}

// shorten uses the file's short forms, and escapes ${, which would be read from the environment.
func shorten(node *yaml.Node) {
	if node.Kind == yaml.ScalarNode {
		node.Value = strings.ReplaceAll(node.Value, "${", "$${")
	}
	for i, child := range node.Content {
		if node.Kind != yaml.MappingNode {
			shorten(child)
			continue
		}
		if i%2 == 0 {
			continue
		}
		key := node.Content[i-1].Value
		shorten(child)
		if key == "cache" && child.Kind == yaml.MappingNode && len(child.Content) == 0 {
			*child = yaml.Node{Kind: yaml.ScalarNode, Tag: "!!bool", Value: "true"}
		}
		items := []*yaml.Node{child}
		if child.Kind == yaml.SequenceNode {
			items = child.Content
		}
		for _, item := range items {
			if item.Kind == yaml.MappingNode && len(item.Content) == 2 && item.Content[0].Value == shortForms[key] {
				*item = *item.Content[1]
			}
		}
		if child.Kind == yaml.SequenceNode && len(items) == 1 && slices.Contains(listsOfOne, key) {
			*child = *items[0]
		}
	}
}

// minSharedLength is the length from which a repeated value is worth an anchor.
const minSharedLength = 50

// shareRepeats turns the repeats of long values into aliases.
func (w *writer) shareRepeats(routes *yaml.Node) {
	for _, r := range routes.Content {
		for i := 0; i < len(r.Content); i += 2 {
			key, value := r.Content[i].Value, r.Content[i+1]
			if key == "routes" {
				w.shareRepeats(value)
				continue
			}
			text := spell(value)
			if key == "match" || value.Kind == yaml.ScalarNode || value.Kind == yaml.AliasNode || len(text) < minSharedLength {
				continue
			}
			first := w.shared[key+text]
			if first == nil {
				w.shared[key+text] = value
				continue
			}
			if first.Anchor == "" {
				first.Anchor = w.anchor(key)
			}
			r.Content[i+1] = aliasOf(first)
		}
	}
}

func (w *writer) anchor(name string) string {
	w.anchors[name]++
	if w.anchors[name] == 1 {
		return name
	}
	return name + "_" + strconv.Itoa(w.anchors[name])
}

func aliasOf(node *yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.AliasNode, Alias: node, Value: node.Anchor}
}

// maxFlowLength is the length up to which a value goes on one line.
const maxFlowLength = 100

// chooseStyle puts short values, and lists of plain values, on one line. Routes and upstreams always get their own.
func chooseStyle(node *yaml.Node, depth int) {
	for i, child := range node.Content {
		key := ""
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			key = node.Content[i-1].Value
		}
		switch {
		case key == "routes", key == "upstreams" && depth == 0, key == "listen" && child.Kind == yaml.SequenceNode:
			for _, item := range child.Content {
				if key == "listen" && len(spell(item)) <= maxFlowLength && item.Kind == yaml.MappingNode {
					item.Style = yaml.FlowStyle
				}
				chooseStyle(item, depth+1)
			}
		case child.Kind == yaml.ScalarNode && strings.Contains(child.Value, "\n"):
			child.Style = yaml.DoubleQuotedStyle
		case child.Kind != yaml.MappingNode && child.Kind != yaml.SequenceNode:
		case len(spell(child)) <= maxFlowLength || key == "types":
			child.Style = yaml.FlowStyle
			chooseStyle(child, depth+1)
		default:
			chooseStyle(child, depth+1)
		}
	}
}

// spell is a text that only equal values share, and about as long as the value on one line.
func spell(node *yaml.Node) string {
	if node.Kind != yaml.MappingNode && node.Kind != yaml.SequenceNode {
		return node.Value
	}
	parts := make([]string, len(node.Content))
	for i, child := range node.Content {
		parts[i] = spell(child)
	}
	return "{" + strings.Join(parts, mark+" ") + "}"
}

func indexOf(mapping *yaml.Node, key string) int {
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

func keyOf(mapping *yaml.Node, key string) *yaml.Node {
	if i := indexOf(mapping, key); i >= 0 {
		return mapping.Content[i]
	}
	return nil
}

func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	if i := indexOf(mapping, key); i >= 0 {
		return mapping.Content[i+1]
	}
	return nil
}

func put(mapping *yaml.Node, key string, value *yaml.Node) {
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
}

func remove(mapping *yaml.Node, key string) {
	i := indexOf(mapping, key)
	mapping.Content = slices.Delete(mapping.Content, i, i+2)
}
