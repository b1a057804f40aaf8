package hpack

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	reference "golang.org/x/net/http2/hpack"
)

type line = reference.HeaderField

func lines(list *List) []line {
	var out []line
	for _, f := range list.Fields {
		out = append(out, line{Name: string(f.Name), Value: string(f.Value), Sensitive: f.Sensitive})
	}
	return out
}

// randomLines repeats fields often enough to fill, hit and turn over a table.
func randomLines(r *rand.Rand) []line {
	out := make([]line, r.IntN(40))
	for i := range out {
		out[i] = line{Name: fmt.Sprint("x-", r.IntN(12)), Sensitive: r.IntN(20) == 0}
		if known := static[15+r.IntN(47)].Name; r.IntN(3) == 0 && !isCredential(known) {
			out[i].Name = string(known)
		}
		out[i].Value = strings.Repeat(fmt.Sprint("v", r.IntN(3)), []int{0, 1, 1, 1, 1, 9, 70, 400, 2100}[r.IntN(9)])
	}
	return out
}

func TestDecodesTheReferenceEncoder(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	var block bytes.Buffer
	var d Decoder
	var list List
	e := reference.NewEncoder(&block)
	for round := range 1500 {
		block.Reset()
		if r.IntN(50) == 0 {
			e.SetMaxDynamicTableSize([]uint32{0, 100, TableSize, TableSize}[r.IntN(4)])
		}
		want := randomLines(r)
		for _, f := range want {
			_ = e.WriteField(f)
		}
		if err := d.Decode(&list, block.Bytes(), 1<<20); err != nil || !slices.Equal(lines(&list), want) {
			t.Fatalf("round %d: error %v, or the fields differ", round, err)
		}
	}
}

func TestTheReferenceDecodesOurs(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	var e Encoder
	d := reference.NewDecoder(TableSize, nil)
	for round := range 1500 {
		if r.IntN(50) == 0 {
			e.SetLimit(0)
			e.SetLimit([]uint32{0, 300, TableSize, 1 << 30}[r.IntN(4)])
		}
		want, block := randomLines(r), e.Begin(nil)
		for _, f := range want {
			name := f.Name
			if r.IntN(2) == 0 {
				name = strings.ToUpper(name)
			}
			block = e.Append(block, []byte(name), []byte(f.Value), f.Sensitive)
		}
		if got, err := d.DecodeFull(block); err != nil || !slices.Equal(got, want) {
			t.Fatalf("round %d: error %v, or the fields differ", round, err)
		}
	}
}

func TestStaticTable(t *testing.T) {
	for i := 1; i <= staticCount; i++ {
		want, _ := reference.NewDecoder(0, nil).DecodeFull([]byte{0x80 | byte(i)})
		if got := lines(&List{Fields: static[i : i+1]}); !slices.Equal(got, want) {
			t.Errorf("entry %d is %v, want %v", i, got, want)
		}
	}
}

func TestWhatIsIndexed(t *testing.T) {
	for name, indexed := range map[string]bool{
		"user-agent": true, "X-Tenant": true, ":authority": true,
		"Authorization": false, "cookie": false, "set-cookie": false, "X-Api-Key": false, "x-amz-security-token": false,
	} {
		var e Encoder
		var block []byte
		for range 3 {
			block = e.Append(nil, []byte(name), []byte("value"), false)
		}
		if (len(block) == 1) != indexed {
			t.Errorf("%s takes %d bytes the third time", name, len(block))
		}
		if n := len(e.Append(nil, []byte(name), []byte("value"), true)); n == 1 {
			t.Errorf("a sensitive %s was matched against the table", name)
		}
	}
	var e Encoder
	for range 3 {
		e.AppendPseudo(nil, Path, []byte("/a?token=1"))
	}
	if e.table.count > 0 {
		t.Error("a query was indexed")
	}
	inserted := 0
	for i := range 10000 {
		inserted += int(e.Append(nil, []byte("x-request-id"), fmt.Append(nil, i), false)[0] >> 6)
	}
	if inserted > 200 {
		t.Errorf("%d of 10000 unique values were indexed", inserted)
	}
}

func TestOversizedBlockKeepsTheTableInStep(t *testing.T) {
	var d Decoder
	var list List
	block := append(bytes.Repeat([]byte{0x82}, 10), 0x40, 1, 'a', 1, 'b')
	if err := d.Decode(&list, block, 100); err != nil || len(list.Fields) != 2 || list.Size != 10*42+34 {
		t.Fatalf("%d fields of size %d, error %v", len(list.Fields), list.Size, err)
	}
	if err := d.Decode(&list, []byte{0x80 | 62}, 100); err != nil || lines(&list)[0] != (line{Name: "a", Value: "b"}) {
		t.Fatalf("got %v, error %v", lines(&list), err)
	}
	if err := d.Decode(&list, bytes.Repeat([]byte{0x40 | 62, 0}, 100), 100); !errors.Is(err, ErrExpansion) {
		t.Fatalf("endless insertions gave %v", err)
	}
}

func FuzzHuffman(f *testing.F) {
	var every []byte
	for c := range 256 {
		every = append(every, byte(c))
		f.Add([]byte{byte(c)})
	}
	f.Add(every)
	f.Add([]byte{0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, p []byte) {
		if got, ok := appendHuffman(nil, reference.AppendHuffmanString(nil, string(p))); !ok || !bytes.Equal(got, p) {
			t.Fatalf("%q came back as %q", p, got)
		}
		want, err := reference.HuffmanDecodeToString(p)
		if got, ok := appendHuffman(nil, p); ok != (err == nil) || ok && string(got) != want {
			t.Fatalf("%x gives %q, %v; the reference gives %q, %v", p, got, ok, want, err)
		}
	})
}

// FuzzDecode holds that whatever we accept, the reference reads alike.
func FuzzDecode(f *testing.F) {
	f.Add([]byte("\x82\x86\x40\x01a\x01b"), []byte("\xbe\x7e\x01c\xbf\x10\x01x\x00"))
	f.Add([]byte("\x3f\x21\x41\x82\x1c\x64"), []byte("\x20\xbe"))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var d Decoder
		var list List
		other := reference.NewDecoder(TableSize, nil)
		for _, block := range [][]byte{first, second, second} {
			if d.Decode(&list, block, 1<<24) != nil {
				return
			}
			want, err := other.DecodeFull(block)
			if err != nil && strings.Contains(err.Error(), "size update") {
				return // the reference takes only one, where the RFC allows two
			}
			if got := lines(&list); err != nil || !slices.Equal(got, want) {
				t.Fatalf("got %v; the reference gives %v, %v", got, want, err)
			}
		}
	})
}

func BenchmarkHuffman(b *testing.B) {
	const text = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"
	code, dst := reference.AppendHuffmanString(nil, text), make([]byte, 0, 256)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		appendHuffman(dst, code)
	}
}
