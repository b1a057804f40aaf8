package hpack

import (
	"bytes"
	"testing"

	reference "golang.org/x/net/http2/hpack"
)

// BenchmarkRelay decodes and encodes a gRPC call's headers, beside the library that this package stands in for.
func BenchmarkRelay(b *testing.B) {
	call := []line{
		{Name: ":path", Value: "/pkg.Service/Method"}, {Name: ":authority", Value: "backend:50051"},
		{Name: "content-type", Value: "application/grpc"}, {Name: "user-agent", Value: "grpc-go/1.86.0"},
		{Name: "te", Value: "trailers"}, {Name: "authorization", Value: "Bearer 0123456789abcdef0123456789abcdef", Sensitive: true},
	}
	var sent bytes.Buffer
	client := reference.NewEncoder(&sent)
	encode := func() []byte {
		sent.Reset()
		for _, field := range call {
			_ = client.WriteField(field)
		}
		return bytes.Clone(sent.Bytes())
	}
	first, later := encode(), encode()
	measure := func(name string, relay func(block []byte) error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			err := relay(first)
			for b.Loop() && err == nil {
				err = relay(later)
			}
			if err != nil {
				b.Fatal(err)
			}
		})
	}

	var decoder Decoder
	var encoder Encoder
	var list List
	out := make([]byte, 0, 512)
	measure("own", func(block []byte) error {
		err := decoder.Decode(&list, block, 1<<16)
		out = encoder.Begin(out[:0])
		for _, f := range list.Fields {
			out = encoder.Append(out, f.Name, f.Value, f.Sensitive)
		}
		return err
	})

	var relayed bytes.Buffer
	libraryEncoder := reference.NewEncoder(&relayed)
	libraryDecoder := reference.NewDecoder(TableSize, func(f line) { _ = libraryEncoder.WriteField(f) })
	measure("x/net", func(block []byte) error {
		relayed.Reset()
		_, err := libraryDecoder.Write(block)
		return err
	})
}
