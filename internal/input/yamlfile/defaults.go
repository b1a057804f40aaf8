package yamlfile

import "reflect"

// Defaults returns a struct in which each field has its default, as have those of the structs that it holds.
func Defaults[T any]() T {
	var v T
	setDefaults(reflect.ValueOf(&v).Elem())
	return v
}

func setDefaults(v reflect.Value) {
	for _, f := range FieldsOf(v.Type()) {
		if f.Default.IsValid() {
			v.Field(f.Index).Set(f.Default)
		}
		setDefaults(v.Field(f.Index))
	}
}
