package yamlfile

import (
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// A Choice is a string type that takes one of a few values.
type Choice interface{ Choices() []string }

// A Checker is a type whose values can be wrong in themselves.
type Checker interface{ Check() error }

// CheckValues makes the checks that follow from a value's type, wherever it stands below v: a number is
// not negative, a [Choice] is one of its values, a [Checker] passes, and an address range is valid.
func CheckValues[T any](r *Report, v *T, at Path) {
	if check := checkFor(reflect.TypeFor[T]()); check != nil {
		check(r, reflect.ValueOf(v).Elem(), at, "")
	}
}

// A checkFunc checks v, which is the value of key or an item in it. It is nil for a type that cannot be
// wrong. Building it once for each type spares a walk over every field of every route.
type checkFunc func(r *Report, v reflect.Value, at Path, key string)

var checkCache sync.Map // reflect.Type to checkFunc

func checkFor(t reflect.Type) checkFunc {
	cached, _ := checkCache.Load(t)
	check, found := cached.(checkFunc)
	if !found {
		check = buildCheck(t)
		checkCache.Store(t, check)
	}
	return check
}

func buildCheck(t reflect.Type) checkFunc {
	switch {
	case t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map:
		return checkItems(checkFor(t.Elem()))
	case len(FieldsOf(t)) > 0:
		return checkFields(t)
	case t == reflect.TypeFor[netip.Prefix]():
		return checkPrefix
	case t.Implements(reflect.TypeFor[Choice]()), t.Implements(reflect.TypeFor[Checker]()):
		return checkByMethod
	case reflect.Zero(t).CanInt():
		return checkSign
	}
	return nil
}

func checkItems(checkItem checkFunc) checkFunc {
	if checkItem == nil {
		return nil
	}
	return func(r *Report, v reflect.Value, at Path, key string) {
		switch {
		case v.IsNil():
		case v.Kind() == reflect.Pointer:
			checkItem(r, v.Elem(), at, key)
		case v.Kind() == reflect.Slice:
			for i := range v.Len() {
				checkItem(r, v.Index(i), at.Index(i), key)
			}
		default:
			names := v.MapKeys()
			slices.SortFunc(names, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
			for _, name := range names {
				checkItem(r, v.MapIndex(name), at.Key(name.String()), key)
			}
		}
	}
}

func checkFields(t reflect.Type) checkFunc {
	type checkedField struct {
		index int
		key   string
		check checkFunc
	}
	var fields []checkedField
	for _, f := range FieldsOf(t) {
		if f.Nested { // the check of t is still being built
			checkItem := func(r *Report, v reflect.Value, at Path, key string) { checkFor(t)(r, v, at, key) }
			fields = append(fields, checkedField{f.Index, f.Key, checkItems(checkItem)})
			continue
		}
		check := checkFor(t.Field(f.Index).Type)
		if f.Auto {
			check = allowingAuto(check)
		}
		if check != nil && !f.signed {
			fields = append(fields, checkedField{f.Index, f.Key, check})
		}
	}
	if len(fields) == 0 {
		return nil
	}
	return func(r *Report, v reflect.Value, at Path, _ string) {
		for _, f := range fields {
			if value := v.Field(f.index); !value.IsZero() {
				f.check(r, value, at.Key(f.key), f.key)
			}
		}
	}
}

func checkSign(r *Report, v reflect.Value, at Path, key string) {
	if v.Int() < 0 {
		r.Addf(at, "%s cannot be negative", key)
	}
}

func checkPrefix(r *Report, v reflect.Value, at Path, key string) {
	if prefix, _ := reflect.TypeAssert[netip.Prefix](v); !prefix.IsValid() {
		r.Addf(at, "%s holds a range that is not valid", key)
	}
}

func checkByMethod(r *Report, v reflect.Value, at Path, key string) {
	if v.IsZero() {
		return
	}
	switch value := v.Interface().(type) {
	case Choice:
		if !slices.Contains(value.Choices(), v.String()) {
			r.Addf(at, "unknown %s %q%s", key, v.String(), r.Hint(v.String(), value.Choices()))
		}
	case Checker:
		if err := value.Check(); err != nil {
			r.Addf(at, "%s: %v", key, err)
		}
	}
}
