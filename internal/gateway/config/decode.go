package config

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/fullbore-go/fullbore/internal/input/suggest"
)

// A decoder fills a Config from YAML nodes, as its struct tags direct. Values are read from their
// text by the field's type, so that YAML's own guesses (no, 1.10, 010) change nothing.
type decoder struct {
	*report
	dir          string
	lookupEnv    func(string) (string, bool)
	values, text int // read so far
}

// decode fills v, which is the value of f or an item in it.
func (d *decoder) decode(written *yaml.Node, v reflect.Value, at place, f field) {
	n := d.visit(written)
	if n == nil {
		return
	}
	d.source.positions[at] = positionOf(written)
	switch fields := fieldsOf(v.Type()); {
	case n.Style&yaml.TaggedStyle != 0 && !slices.Contains(plainTags, n.ShortTag()):
		d.refuse(n, at, "tags are not supported; put a value that starts with ! in quotes") // it may be a secret
	case v.Kind() == reflect.Pointer && isNull(n):
		d.refuse(n, at, "%s has no value; give it one, or remove it", f.key)
	case v.Kind() == reflect.Pointer && f.isSwitch && n.Kind == yaml.ScalarNode:
		var on bool
		d.decodeText(n, reflect.ValueOf(&on).Elem(), at, f)
		if on {
			v.Set(reflect.New(v.Type().Elem()))
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.decode(written, v.Elem(), at, f)
	case isNull(n):
	case len(fields) > 0:
		d.decodeStruct(n, v, at, f, fields)
	case v.Kind() == reflect.Slice:
		d.decodeList(n, v, at, f)
	case v.Kind() == reflect.Map:
		d.decodeMap(n, v, at, f)
	default:
		d.decodeText(n, v, at, f)
	}
}

var plainTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq"}

func (d *decoder) refuse(n *yaml.Node, at place, format string, args ...any) {
	d.addAt(positionOf(n), fmt.Sprintf(format, args...))
	d.unread[at] = true
}

func (d *decoder) decodeStruct(n *yaml.Node, v reflect.Value, at place, f field, fields []field) {
	if i := slices.IndexFunc(fields, func(f field) bool { return f.short }); i >= 0 && n.Kind == yaml.ScalarNode {
		short := fields[i]
		at, short.key = at.key(short.key), f.key
		d.decodeText(n, v.Field(short.index), at, short)
		return
	}
	if n.Kind != yaml.MappingNode {
		d.refuse(n, at, "%s takes keys (%s), not %s", f.key, strings.Join(keysOf(fields), ", "), shapeOf(n))
		return
	}
	for _, e := range d.entries(n) {
		if i := slices.IndexFunc(fields, func(f field) bool { return f.key == e.key.Value }); i >= 0 {
			d.decode(e.value, v.Field(fields[i].index), at.key(fields[i].key), fields[i])
		} else if isStray(e.key, e.value, n, fields) {
			d.refuse(e.key, at, "this text has no key; write a list in [ ], and a value with a comma in quotes")
		} else {
			d.unknownKey(e.key, v.Type(), at)
		}
	}
}

// isStray finds the b of {keys: a, b}, which YAML reads as a key. It may be a secret, so no error repeats it.
func isStray(key, value, mapping *yaml.Node, fields []field) bool {
	return mapping.Style&yaml.FlowStyle != 0 && isNull(value) && value.Value == "" &&
		!strings.Contains(key.Value, ":") && suggest.Nearest(key.Value, keysOf(fields)) == ""
}

func keysOf(fields []field) []string {
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.key
	}
	return keys
}

func (d *decoder) unknownKey(key *yaml.Node, t reflect.Type, at place) {
	fields := fieldsOf(t)
	hint := d.hint(key.Value, keysOf(fields))
	meant := at.key(suggest.Nearest(key.Value, keysOf(fields)))
	for _, f := range fields {
		if slices.Contains(keysOf(fieldsOf(t.Field(f.index).Type)), key.Value) && at != "" {
			hint, meant = fmt.Sprintf("; it belongs under %q", f.key), at.key(f.key).key(key.Value)
			break
		}
	}
	if name, _, found := strings.Cut(key.Value, ":"); found {
		// The rest is a value, and may be a secret.
		d.refuse(key, meant, "key %q needs a space after its colon", name)
		return
	}
	d.refuse(key, meant, "unknown key %q%s", key.Value, hint)
}

// decodeList takes a lone item for a list of one.
func (d *decoder) decodeList(n *yaml.Node, v reflect.Value, at place, f field) {
	items := n.Content
	if n.Kind != yaml.SequenceNode {
		items = []*yaml.Node{n}
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		d.decode(item, v.Index(i), at.index(i), f)
		if d.unread[""] {
			return
		}
		if isNull(item) {
			d.refuse(item, at.index(i), "%s has an empty item", f.key)
		}
	}
}

func (d *decoder) decodeMap(n *yaml.Node, v reflect.Value, at place, f field) {
	if n.Kind != yaml.MappingNode {
		d.refuse(n, at, "%s takes entries of the form name: value, not %s", f.key, shapeOf(n))
		return
	}
	v.Set(reflect.MakeMap(v.Type()))
	for _, e := range d.entries(n) {
		item, name := reflect.New(v.Type().Elem()).Elem(), e.key.Value
		d.decode(e.value, item, at.key(name), field{key: strconv.Quote(name), file: f.file})
		if isNull(e.value) {
			d.refuse(e.key, at.key(name), "%q in %s has no value", name, f.key)
		}
		d.source.positions[at.key(name)] = positionOf(e.key)
		v.SetMapIndex(reflect.ValueOf(name), item)
	}
}

func (d *decoder) decodeText(n *yaml.Node, v reflect.Value, at place, f field) {
	if n.Kind != yaml.ScalarNode {
		d.refuse(n, at, "%s takes a single value, not %s", f.key, shapeOf(n))
		return
	}
	text, err := d.expand(n.Value)
	if err == nil {
		err = setText(v, text)
	}
	switch {
	case err != nil:
		d.refuse(n, at, "%s: %v", f.key, err)
	case text == "" && f.file:
		d.refuse(n, at, "%s is empty; it takes the path of a file", f.key)
	case at == "access_log.path" && (text == "stdout" || text == "stderr"):
	case at == "access_log.path" && slices.Contains([]string{"on", "off", "true", "false"}, strings.ToLower(text)):
		d.refuse(n, at, "%s takes stdout, stderr or the path of a file; leave it out for no log", f.key)
	case f.file && !filepath.IsAbs(text):
		v.SetString(filepath.Join(d.dir, text))
	case v.CanInt() && v.IsZero() && f.byDefault.IsValid():
		// People write 0 to mean no limit, and would silently get the default.
		d.refuse(n, at, "%s must be more than zero; leave it out for the default", f.key)
	}
}
