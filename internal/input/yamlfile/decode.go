package yamlfile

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

// A decoder fills a struct from YAML nodes, as its struct tags direct. Values are read from their
// text by the field's type, so that YAML's own guesses (no, 1.10, 010) change nothing.
type decoder struct {
	report       *Report
	dir          string
	lookupEnv    func(string) (string, bool)
	values, text int // read so far
	nesting      int
}

// decode fills v, which is the value of f or an item in it.
func (d *decoder) decode(written *yaml.Node, v reflect.Value, at Path, f Field) {
	n := d.visit(written)
	if n == nil {
		return
	}
	d.report.source.note(at, positionOf(written))
	fields := FieldsOf(v.Type())
	switch {
	case n.Style&yaml.TaggedStyle != 0 && !slices.Contains(plainTags, n.ShortTag()):
		d.refuse(n, at, "tags are not supported; put a value that starts with ! in quotes") // it may be a secret
	case v.Kind() == reflect.Pointer && isNull(n):
		d.refuse(n, at, "%s has no value; give it one, or remove it", f.Key)
	case v.Kind() == reflect.Pointer && f.Switch && n.Kind == yaml.ScalarNode:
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

func (d *decoder) refuse(n *yaml.Node, at Path, format string, args ...any) {
	d.report.addAt(positionOf(n), at, fmt.Sprintf(format, args...))
	d.report.unread[at] = true
}

func (d *decoder) decodeStruct(n *yaml.Node, v reflect.Value, at Path, f Field, fields []Field) {
	i := slices.IndexFunc(fields, func(f Field) bool { return f.Short })
	if i >= 0 && n.Kind == yaml.ScalarNode {
		short := fields[i]
		at = at.Key(short.Key)
		short.Key = f.Key // problems name the key that was written
		d.decodeText(n, v.Field(short.Index), at, short)
		return
	}
	if n.Kind != yaml.MappingNode {
		d.refuse(n, at, "%s takes keys (%s), not %s", f.Key, strings.Join(keysOf(fields), ", "), shapeOf(n))
		return
	}
	if f.Nested {
		d.decodeNested(n, v, at, fields)
		return
	}
	d.decodeEntries(d.entries(n, at), n, v, at, fields)
}

func (d *decoder) decodeEntries(entries []entry, n *yaml.Node, v reflect.Value, at Path, fields []Field) {
	for _, e := range entries {
		if i := slices.IndexFunc(fields, func(f Field) bool { return f.Key == e.key.Value }); i >= 0 {
			d.decode(e.value, v.Field(fields[i].Index), at.Key(fields[i].Key), fields[i])
			if f := fields[i]; f.setByZero != "" {
				v.FieldByName(f.setByZero).SetBool(v.Field(f.Index).IsZero() && !isNull(e.value))
			}
		} else if isValueWithoutKey(e.key, e.value, n, fields) {
			d.refuse(e.key, at, "this text has no key; write a list in [ ], and a value with a comma in quotes")
		} else {
			d.unknownKey(e.key, v.Type(), at)
		}
	}
}

// isValueWithoutKey finds the b of {keys: a, b}, which YAML reads as a key. It may be a secret, so no error repeats it.
func isValueWithoutKey(key, value, mapping *yaml.Node, fields []Field) bool {
	return mapping.Style&yaml.FlowStyle != 0 && isNull(value) && value.Value == "" &&
		!strings.Contains(key.Value, ":") && suggest.Nearest(key.Value, keysOf(fields)) == ""
}

func keysOf(fields []Field) []string {
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.Key
	}
	return keys
}

func (d *decoder) unknownKey(key *yaml.Node, t reflect.Type, at Path) {
	fields := FieldsOf(t)
	hint := d.report.Hint(key.Value, keysOf(fields))
	meant := at.Key(suggest.Nearest(key.Value, keysOf(fields)))
	for _, f := range fields {
		if slices.Contains(keysOf(FieldsOf(t.Field(f.Index).Type)), key.Value) && at != Root {
			hint = fmt.Sprintf("; it belongs under %q", f.Key)
			meant = at.Key(f.Key).Key(key.Value)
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
func (d *decoder) decodeList(n *yaml.Node, v reflect.Value, at Path, f Field) {
	items := n.Content
	if n.Kind != yaml.SequenceNode {
		items = []*yaml.Node{n}
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		d.decode(item, v.Index(i), at.Index(i), f)
		if d.report.unread[Root] {
			return
		}
		if isNull(item) {
			d.refuse(item, at.Index(i), "%s has an empty item", f.Key)
		}
	}
}

func (d *decoder) decodeMap(n *yaml.Node, v reflect.Value, at Path, f Field) {
	if n.Kind != yaml.MappingNode {
		d.refuse(n, at, "%s takes entries of the form name: value, not %s", f.Key, shapeOf(n))
		return
	}
	v.Set(reflect.MakeMap(v.Type()))
	for _, e := range d.entries(n, at) {
		name := e.key.Value
		key := reflect.New(v.Type().Key()).Elem()
		if err := SetText(key, name); err != nil {
			d.refuse(e.key, at.Key(name), "%s: %v", f.Key, err)
			continue
		}
		item := reflect.New(v.Type().Elem()).Elem()
		d.decode(e.value, item, at.Key(name), Field{Key: strconv.Quote(name), File: f.File})
		if isNull(e.value) {
			d.refuse(e.key, at.Key(name), "%q in %s has no value", name, f.Key)
		}
		d.report.source.note(at.Key(name), positionOf(e.key))
		v.SetMapIndex(key, item)
	}
}

func (d *decoder) decodeText(n *yaml.Node, v reflect.Value, at Path, f Field) {
	if n.Kind != yaml.ScalarNode {
		d.refuse(n, at, "%s takes a single value, not %s", f.Key, shapeOf(n))
		return
	}
	text, err := d.expand(n.Value)
	if err == nil && f.Auto {
		err = setNumberOrAuto(v, text)
	} else if err == nil {
		err = SetText(v, text)
	}
	switch {
	case err != nil:
		d.refuse(n, at, "%s: %v", f.Key, err)
	case text == "" && f.File:
		d.refuse(n, at, "%s is empty; it takes the path of a file", f.Key)
	case f.output && (text == "stdout" || text == "stderr"):
	case f.output && slices.Contains([]string{"on", "off", "true", "false"}, strings.ToLower(text)):
		d.refuse(n, at, "%s takes stdout, stderr or the path of a file; leave it out for no log", f.Key)
	case f.File && !filepath.IsAbs(text):
		v.SetString(filepath.Join(d.dir, text))
	case v.CanInt() && v.IsZero() && f.Default.IsValid() && f.setByZero == "":
		// People write 0 to mean no limit, and would silently get the default.
		d.refuse(n, at, "%s must be more than zero; leave it out for the default", f.Key)
	}
}
