package gateway

import (
	"crypto/tls"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

// A program must be able to name and read every part of a Config, and must not reach the engine through one.
func TestEveryPartOfAConfigIsPublic(t *testing.T) {
	var walk func(reflect.Type)
	walk = func(typ reflect.Type) {
		switch {
		case strings.Contains(typ.PkgPath(), "/internal/"):
			t.Errorf("%v is internal", typ)
		case typ.Kind() == reflect.Pointer, typ.Kind() == reflect.Slice, typ.Kind() == reflect.Map:
			walk(typ.Elem())
		case typ.Kind() == reflect.Struct:
			for field := range typ.Fields() {
				if field.IsExported() && field.Type != reflect.SliceOf(typ) {
					walk(field.Type)
				}
			}
		}
	}
	walk(reflect.TypeFor[Config]())
	walk(reflect.TypeFor[Problems]())
}

// eachValue calls visit with each number, string and bool below v, making what holds them on the way.
func eachValue(v reflect.Value, visit func(reflect.Value)) {
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		eachValue(v.Elem(), visit)
	case reflect.Slice:
		if v.IsNil() {
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		}
		eachValue(v.Index(0), visit)
	case reflect.Map:
		item := reflect.New(v.Type().Elem()).Elem()
		eachValue(item, visit)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.Zero(v.Type().Key()), item)
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[netip.Prefix]() {
			visit(v)
		}
		for field, value := range v.Fields() {
			switch {
			case field.Type == reflect.SliceOf(v.Type()): // a group gets one child, with a name
				value.Set(reflect.MakeSlice(field.Type, 1, 1))
				visit(value.Index(0).FieldByName("Name"))
			case field.IsExported() && v.Type() != reflect.TypeFor[tls.Certificate]():
				eachValue(value, visit)
			}
		}
	case reflect.Func, reflect.Interface:
	default:
		visit(v)
	}
}

func setNonZero(v reflect.Value, n int) {
	switch {
	case v.CanInt():
		v.SetInt(int64(n))
	case v.CanFloat():
		v.SetFloat(float64(n))
	case v.CanUint():
		v.SetUint(uint64(n))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.String:
		v.SetString(strconv.Itoa(n))
	default:
		v.Set(reflect.ValueOf(netip.MustParsePrefix("10.0.0.0/8")))
	}
}

func TestConversionLosesNoField(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	want := new(Config)
	eachValue(reflect.ValueOf(want), func(v reflect.Value) { setNonZero(v, 1+random.IntN(250)) })
	if got := convertPointer(want.internal(), toPublicConfig); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

// A reload reuses a route that SameRoute takes to be unchanged, so it must see every field.
func TestAChangeOfAnyFieldMakesAnotherRoute(t *testing.T) {
	routeWith := func(changed int) (route *config.Route, values int) {
		route = new(config.Route)
		eachValue(reflect.ValueOf(route), func(v reflect.Value) {
			values++
			if values == changed {
				setNonZero(v, 1)
			}
		})
		return route, values
	}
	base, values := routeWith(0)
	for changed := range values + 1 {
		route, _ := routeWith(changed)
		if config.SameRoute(base, route) != (changed == 0) {
			t.Errorf("SameRoute is wrong about value %d of %+v", changed, route)
		}
	}
	withHandler := &config.Route{Handler: http.NotFoundHandler()}
	if config.SameRoute(withHandler, withHandler) {
		t.Error("handlers were taken to be the same")
	}
}
