package h2

import (
	"slices"
	"strings"
	"testing"

	reference "golang.org/x/net/http2/hpack"
	"pgregory.net/rapid"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

func TestConstantRequestsSurviveChangesToTheTable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var heads []*message.Head
		for _, size := range []int{1, 2, 900, 901, 902, 2500} {
			h := &message.Head{Method: []byte("GET"), Target: []byte("/"), Length: message.UnknownLength, Constant: size != 2}
			for _, name := range []string{"a", "b", "c", "d", "e"}[:1+size%5*2%5] {
				h.Fields = append(h.Fields, message.NewField(name, strings.Repeat(name, size)))
			}
			heads = append(heads, h)
		}
		var e Encoder
		decoder := reference.NewDecoder(4096, nil)
		for range 20 {
			if rapid.IntRange(0, 5).Draw(t, "resize") == 0 {
				e.SetTableSize(rapid.SampledFrom([]uint32{0, 200, 4096}).Draw(t, "size"))
			}
			h := rapid.SampledFrom(heads).Draw(t, "head")
			for range rapid.IntRange(1, 6).Draw(t, "times") {
				got, err := decoder.DecodeFull(e.AppendRequest(nil, 1, h, true)[HeaderLen:])
				if err != nil || !slices.EqualFunc(got[3:], h.Fields, func(a reference.HeaderField, b message.Field) bool {
					return a.Name == string(b.Name) && a.Value == string(b.Value)
				}) {
					t.Fatalf("decoded %.200v, %v", got, err)
				}
			}
		}
	})
}

func TestOnlyAConstantHeadsCredentialsAreCompressed(t *testing.T) {
	cookie := strings.Repeat("c", 2000)
	for _, constant := range []bool{true, false} {
		h := &message.Head{Method: []byte("GET"), Target: []byte("/"), Length: message.UnknownLength, Constant: constant}
		h.Fields = []message.Field{message.NewField("Cookie", cookie), message.NewField("X-Api-Key", "secret")}
		var e Encoder
		var last string
		for range 4 {
			last = string(e.AppendRequest(nil, 1, h, true))
		}
		if strings.Contains(last, cookie) == constant || strings.Contains(last, "secret") == constant {
			t.Errorf("with Constant %v, the fourth request is %.80q", constant, last)
		}
	}
}
