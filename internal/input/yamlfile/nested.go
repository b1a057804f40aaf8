package yamlfile

import (
	"fmt"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v4"
)

// maxNesting bounds the lists of a struct within itself, which an alias could make endless.
const maxNesting = 16

// decodeNested fills an item in a struct's list of its own type.
func (d *decoder) decodeNested(n *yaml.Node, v reflect.Value, at Path, fields []Field) {
	if d.nesting == maxNesting {
		d.giveUp(positionOf(n), fmt.Sprintf("this is nested more than %d deep, or includes itself", maxNesting))
		return
	}
	d.nesting++
	defer func() { d.nesting-- }()
	var off []string
	for _, e := range d.entries(n, at) {
		i := slices.IndexFunc(fields, func(f Field) bool { return f.Key == e.key.Value })
		if i >= 0 && d.saysOff(e.value, v.Field(fields[i].Index)) {
			d.report.source.note(at.Key("off").Index(len(off)), positionOf(e.value))
			off = append(off, e.key.Value)
			continue
		}
		d.decodeEntries([]entry{e}, n, v, at, fields)
		if i >= 0 && isEmpty(v.Field(fields[i].Index)) && !d.report.IsUnread(at.Key(e.key.Value)) {
			d.report.source.note(at.Key("off").Index(len(off)), positionOf(e.value))
			off = append(off, e.key.Value)
		}
	}
	for field, value := range v.Fields() {
		if field.Tag.Get("keys") == "off" {
			value.Set(reflect.ValueOf(off))
		}
	}
}

// saysOff takes no and off for text where text is wanted, since they may be names.
func (d *decoder) saysOff(n *yaml.Node, field reflect.Value) bool {
	if n.Alias != nil {
		n = n.Alias
	}
	if n.Kind != yaml.ScalarNode {
		return false
	}
	text, err := d.expand(n.Value)
	if err != nil || field.Kind() == reflect.String {
		return text == "false"
	}
	on, err := parseBool(text)
	return err == nil && !on
}

func isEmpty(v reflect.Value) bool {
	isContainer := v.Kind() == reflect.Slice || v.Kind() == reflect.Map
	return v.IsZero() || isContainer && v.Len() == 0
}
