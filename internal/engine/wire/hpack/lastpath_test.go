package hpack

import (
	"bytes"
	"strings"
	"testing"

	reference "golang.org/x/net/http2/hpack"
)

func TestPathsThatRepeatOrNearlyDo(t *testing.T) {
	long := "/" + strings.Repeat("a", maxLastPath)
	paths := []string{"/shop/cart", "/shop/cart", "/shop/carts", "/shop/cars", "/shop/cart", long, long, "/shop/cart", "/~~~~", "/~~~~"}
	var block bytes.Buffer
	encoder := reference.NewEncoder(&block)
	for _, path := range paths {
		if err := encoder.WriteField(reference.HeaderField{Name: ":path", Value: path, Sensitive: true}); err != nil {
			t.Fatal(err)
		}
	}
	var decoder Decoder
	var list List
	for range 2 {
		if err := decoder.Decode(&list, block.Bytes(), 1<<20); err != nil || len(list.Fields) != len(paths) {
			t.Fatalf("%d fields, and %v", len(list.Fields), err)
		}
		for i, want := range paths {
			if got := string(list.Fields[i].Value); got != want {
				t.Errorf("path %d is %q, want %q", i, got, want)
			}
		}
	}
}
