package yamlfile

import (
	"reflect"
	"sync"
)

// FillDefaults gives each zero field below v its default. It first replaces each pointer, list and map that
// has a key with a copy, so that v then shares none of them with the value that it was copied from.
func FillDefaults[T any](v *T) {
	if fill := fillFor(reflect.TypeFor[T]()); fill != nil {
		fill(reflect.ValueOf(v).Elem())
	}
}

// A fillFunc is FillDefaults for one type. It is nil for a type with nothing to fill or copy.
type fillFunc func(v reflect.Value)

var fillCache sync.Map // reflect.Type to fillFunc

func fillFor(t reflect.Type) fillFunc {
	cached, _ := fillCache.Load(t)
	fill, found := cached.(fillFunc)
	if !found {
		fill = buildFill(t)
		fillCache.Store(t, fill)
	}
	return fill
}

func buildFill(t reflect.Type) fillFunc {
	var copyAndFill func(v reflect.Value, fillItem fillFunc)
	switch t.Kind() {
	case reflect.Pointer:
		copyAndFill = fillPointer
	case reflect.Slice:
		copyAndFill = fillList
	case reflect.Map:
		copyAndFill = fillMap
	default:
		return fillFields(t)
	}
	fillItem := fillFor(t.Elem())
	return func(v reflect.Value) {
		if !v.IsNil() {
			copyAndFill(v, fillItem)
		}
	}
}

func fillPointer(v reflect.Value, fillItem fillFunc) {
	clone := reflect.New(v.Type().Elem())
	clone.Elem().Set(v.Elem())
	if fillItem != nil {
		fillItem(clone.Elem())
	}
	v.Set(clone)
}

func fillList(v reflect.Value, fillItem fillFunc) {
	clone := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
	reflect.Copy(clone, v)
	if fillItem != nil {
		for i := range clone.Len() {
			fillItem(clone.Index(i))
		}
	}
	v.Set(clone)
}

func fillMap(v reflect.Value, fillItem fillFunc) {
	clone := reflect.MakeMapWithSize(v.Type(), v.Len())
	key := reflect.New(v.Type().Key()).Elem()
	item := reflect.New(v.Type().Elem()).Elem()
	for entries := v.MapRange(); entries.Next(); {
		key.SetIterKey(entries)
		item.SetIterValue(entries)
		if fillItem != nil {
			fillItem(item)
		}
		clone.SetMapIndex(key, item)
	}
	v.Set(clone)
}

func fillFields(t reflect.Type) fillFunc {
	type filledField struct {
		index     int
		byDefault reflect.Value
		fill      fillFunc
	}
	var fields []filledField
	for _, f := range FieldsOf(t) {
		fill := fillFor(t.Field(f.Index).Type)
		if fill != nil || f.Default.IsValid() {
			fields = append(fields, filledField{f.Index, f.Default, fill})
		}
	}
	if len(fields) == 0 {
		return nil
	}
	return func(v reflect.Value) {
		for i := range fields {
			f := &fields[i]
			value := v.Field(f.index)
			if f.byDefault.IsValid() && value.IsZero() {
				value.Set(f.byDefault)
			}
			if f.fill != nil {
				f.fill(value)
			}
		}
	}
}
