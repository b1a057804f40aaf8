package yamlfile

import (
	"encoding"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/input/units"
)

// A Field is what the tags of a struct field say.
type Field struct {
	// Index is the field's number in its struct.
	Index int
	Key   string
	// File, Short and Switch are the options of the key.
	File, Short, Switch bool
	// Nested says that the field is a list of its own struct.
	Nested bool
	// Auto says that a number may be the word auto.
	Auto bool
	// Default is not valid if the default is zero.
	Default reflect.Value

	output, folder, signed bool
	setByZero              string
}

var fieldCache sync.Map // reflect.Type to []Field

// FieldsOf lists the keys of a struct. A struct without any is written as one value.
func FieldsOf(t reflect.Type) []Field {
	if t.Kind() != reflect.Struct {
		return nil
	}
	cached, _ := fieldCache.Load(t)
	fields, ok := cached.([]Field)
	if ok {
		return fields
	}
	for i := range t.NumField() {
		tag := t.Field(i).Tag
		words := strings.Split(tag.Get("key"), ",")
		if words[0] == "" {
			continue
		}
		options := words[1:]
		f := Field{
			Index:  i,
			Key:    words[0],
			File:   slices.Contains(options, "file"),
			Short:  slices.Contains(options, "short"),
			Switch: slices.Contains(options, "switch"),
			Nested: t.Field(i).Type.Kind() == reflect.Slice && t.Field(i).Type.Elem() == t,
			Auto:   slices.Contains(options, "auto"),
			output: slices.Contains(options, "output"),
			folder: slices.Contains(options, "folder"),
			signed: slices.Contains(options, "signed"),

			setByZero: tag.Get("zero"),
		}
		if text, ok := tag.Lookup("default"); ok {
			f.Default = reflect.New(t.Field(i).Type).Elem()
			if err := SetText(f.Default, text); err != nil {
				panic(fmt.Sprintf("the default of %s.%s: %v", t, t.Field(i).Name, err))
			}
		}
		fields = append(fields, f)
	}
	fieldCache.Store(t, fields)
	return fields
}

// SetText fills v from a single value.
func SetText(v reflect.Value, text string) (err error) {
	switch p := v.Addr().Interface().(type) {
	case *time.Duration:
		*p, err = units.ParseDuration(text)
	case *netip.Prefix:
		*p, err = parsePrefix(text)
	case encoding.TextUnmarshaler:
		err = p.UnmarshalText([]byte(text))
	case *bool:
		*p, err = parseBool(text)
	case *int:
		*p, err = strconv.Atoi(text)
		if err != nil {
			*p, err = 0, fmt.Errorf("%q is not a whole number", text)
		}
	case *float64:
		*p, err = strconv.ParseFloat(text, 64)
		if err != nil {
			*p, err = 0, fmt.Errorf("%q is not a number such as 0.25", text)
		}
	default:
		if v.Kind() != reflect.String {
			return errors.New("cannot be set from a file")
		}
		v.SetString(text)
	}
	return err
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

func parsePrefix(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("%q is not an address, or a range such as 10.0.0.0/8", text)
	}
	addr := prefix.Addr()
	if addr.Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(addr.Unmap(), prefix.Bits()-96)
	}
	return prefix.Masked(), nil
}
