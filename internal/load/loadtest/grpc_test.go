package loadtest_test

import (
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/reflection"
	v1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

var shopSources = map[string]string{
	"shop/v1/shop.proto": `syntax = "proto3"; package shop.v1;
		import "shop/v1/item.proto"; import "google/protobuf/any.proto"; import "google/protobuf/timestamp.proto";
		message Order { string buyer = 1; repeated Item items = 2; google.protobuf.Timestamp at = 3; google.protobuf.Any extra = 4; }
		service Shop { rpc Buy(Order) returns (Order); rpc Chat(stream Order) returns (stream Order); rpc Deny(Order) returns (Order); }`,
	"shop/v1/item.proto": `syntax = "proto3"; package shop.v1; message Item { int32 unit_count = 1; }`,
	"shop/v1/gift.proto": `syntax = "proto3"; package shop.v1; message Gift { string note = 1; }`,
}

// A shop is a grpc-go server that notes each call's messages as JSON, and sends each back three times in Chat.
type shop struct {
	ledger
	set   descriptorpb.FileDescriptorSet
	files *protoregistry.Files
}

func newShop(t *testing.T) *shop {
	compiler := protocompile.Compiler{
		Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(shopSources)}),
	}
	compiled, err := compiler.Compile(t.Context(),
		"shop/v1/shop.proto", "shop/v1/item.proto", "shop/v1/gift.proto", "google/protobuf/any.proto", "google/protobuf/timestamp.proto")
	if err != nil {
		t.Fatal(err)
	}
	s := &shop{}
	for _, file := range compiled {
		s.set.File = append(s.set.File, protodesc.ToFileDescriptorProto(file))
	}
	s.files, err = protodesc.NewFiles(&s.set)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *shop) handler(replies int, outcome error) grpc.StreamHandler {
	order, _ := s.files.FindDescriptorByName("shop.v1.Order")
	return func(_ any, stream grpc.ServerStream) error {
		for seen := ""; ; {
			m := dynamicpb.NewMessage(order.(protoreflect.MessageDescriptor))
			if err := stream.RecvMsg(m); errors.Is(err, io.EOF) {
				s.add(seen)
				return outcome
			} else if err != nil {
				return err
			}
			text, _ := protojson.MarshalOptions{Resolver: dynamicpb.NewTypes(s.files)}.Marshal(m)
			seen += strings.ReplaceAll(string(text), " ", "")
			for range replies {
				_ = stream.SendMsg(m)
			}
		}
	}
}

func (s *shop) serve(t *testing.T, reflectionVersion string) (url string) {
	server := grpc.NewServer()
	service := &grpc.ServiceDesc{ServiceName: "shop.v1.Shop"}
	for name, handler := range map[string]grpc.StreamHandler{
		"Buy": s.handler(1, nil), "Chat": s.handler(3, nil), "Deny": s.handler(0, status.Error(codes.PermissionDenied, "no")),
	} {
		service.Streams = append(service.Streams, grpc.StreamDesc{StreamName: name, Handler: handler, ClientStreams: true, ServerStreams: true})
	}
	server.RegisterService(service, nil)
	switch options := (reflection.ServerOptions{Services: server, DescriptorResolver: s.files}); reflectionVersion {
	case "v1":
		v1.RegisterServerReflectionServer(server, reflection.NewServerV1(options))
	case "v1alpha":
		grpc_reflection_v1alpha.RegisterServerReflectionServer(server, reflection.NewServer(options))
	}
	listener := testenv.Listen(t)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return "grpc://" + listener.Addr().String() + "/shop.v1.Shop/"
}

func TestEverySourceOfASchema(t *testing.T) {
	t.Parallel()
	const body = `{"buyer":"a","items":[{"unitCount":2}],"at":"2020-01-02T03:04:05Z","extra":{"@type":"type.googleapis.com/shop.v1.Gift","note":"hi"}}`
	s, dir := newShop(t), t.TempDir()
	for name, source := range shopSources {
		testenv.WriteFile(t, dir, name, "\ufeff"+source)
	}
	set, _ := proto.Marshal(&s.set)
	bare := s.serve(t, "")
	for _, args := range [][]string{
		{s.serve(t, "v1") + "Buy"},
		{s.serve(t, "v1alpha") + "Buy"},
		{bare + "Buy", "--protoset", testenv.TempFile(t, "shop.protoset", string(set))},
		{bare + "Buy", "-I", dir, "--proto", "shop/v1/shop.proto", "--proto", "shop/v1/gift.proto"},
		{bare + "Buy", "--proto", filepath.Join(dir, "shop/v1/shop.proto"), "--proto", filepath.Join(dir, "shop/v1/gift.proto")},
	} {
		if run := load(t, 0, append(args, "--body", body, "-n", "30", "-c", "2", "-m", "4")...); run.Status["OK"] != 30 || run.Failed != 0 {
			t.Errorf("%q: statuses are %v", args, run.Status)
		}
		s.want(t, map[string]int{body: 30})
	}

	load(t, 0, bare+"Buy", "-n", "3")
	load(t, 0, bare+"Buy", "-n", "3", "--body", "{ }")
	start(t, "load", bare+"Buy", "--body", body).exits(2, "--proto")
	start(t, "load", bare+"Buy", "--proto", testenv.TempFile(t, "bad.proto", "syntax = \"proto3\";\nmessage {")).exits(2, "bad.proto:2:")
	start(t, "load", bare+"Buy", "--protoset", testenv.TempFile(t, "text.protoset", "syntax")).exits(2, "not a descriptor set")
	start(t, "load", "grpc://"+testenv.FreeAddress(t)+"/a.B/C", "--body", body).exits(1, "refused")
	s.want(t, map[string]int{"{}": 6})
}

// Servers often lack the well-known types, and the imports that only declare options.
func TestReflectionDoesWithoutSomeImports(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	service := s.set.File[0]
	service.Dependency = append(service.Dependency, "validate/validate.proto")
	var err error
	s.files, err = protodesc.FileOptions{AllowUnresolvable: true}.NewFiles(&descriptorpb.FileDescriptorSet{File: s.set.File[:2]})
	if err != nil {
		t.Fatal(err)
	}
	load(t, 0, s.serve(t, "v1")+"Buy", "-n", "2", "--body", `{"buyer":"a"}`, "--check", "failed==0")
	s.want(t, map[string]int{`{"buyer":"a"}`: 2})
	start(t, "load", s.serve(t, "v1")+"Buy", "--body", `{"at":"soon"}`).exits(2, "google.protobuf.Timestamp")
}

func TestGRPCStreamsValuesAndStatuses(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	url := s.serve(t, "v1")
	load(t, 0, url+"Chat", "-n", "4", "--body", `[{"buyer":"a"}, {}] {"buyer":"needle"}`, "--expect-body", "needle", "--check", "failed==0")
	s.want(t, map[string]int{`{"buyer":"a"}{}{"buyer":"needle"}`: 4})

	load(t, 0, url+"Buy", "-n", "2", "--body", `{"buyer":{{who}},"items":[{"unit_count":{{counter}}}]}`, "--csv", testenv.TempFile(t, "w.csv", "who\nann\nbo\n"))
	s.want(t, map[string]int{`{"buyer":"ann","items":[{"unitCount":1}]}`: 1, `{"buyer":"bo","items":[{"unitCount":2}]}`: 1})

	if run := load(t, 1, url+"Chat", "-n", "2", "--proto", testenv.TempFile(t, "once.proto", `syntax = "proto3"; package shop.v1;
		message Order {} service Shop { rpc Chat(Order) returns (Order); }`)); run.Errors["bad_reply"] != 2 {
		t.Errorf("three replies from a unary method gave %v", run.Errors)
	}
	s.want(t, map[string]int{"{}": 2})

	if run := load(t, 1, url+"Deny", "-n", "5"); run.Status["PERMISSION_DENIED"] != 5 || run.Failed != 5 {
		t.Errorf("statuses are %v", run.Status)
	}
	load(t, 0, url+"Deny", "-n", "5", "--expect-status", "PermissionDenied", "--check", "failed==0")
	s.want(t, map[string]int{"{}": 10})
}

func TestWrongGRPCInputListsTheValidNames(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	url := s.serve(t, "v1")
	start(t, "load", url+"Buy", "--body", `{"byer":"a"}`).exits(2, `"byer"`, "buyer, items, at, extra")
	start(t, "load", url+"Buy", "--body", `{"items":[{"count":1}]}`).exits(2, "shop.v1.Item", "unit_count")
	start(t, "load", url+"Buy", "--body", `{"buyer":5}`).exits(2, "buyer")
	start(t, "load", url+"Buy", "--body", `{} {}`).exits(2, "takes one message")
	start(t, "load", url+"Bye", "--body", `{}`).exits(2, "Buy, Chat, Deny")
	start(t, "load", url+"Bye", "-d", "1h").exits(2, "Buy, Chat, Deny")
	start(t, "load", strings.Replace(url, "Shop", "Shoe", 1)+"Buy", "--body", `{}`).exits(2, `did you mean "shop.v1.Shop"`)
	start(t, "load", url+"Buy", "--body", `{"at":"{{t}}"}`, "--csv", testenv.TempFile(t, "t.csv", "t\n2020-01-02T03:04:05Z\nsoon\n")).exits(2, "t.csv:3")
	s.want(t, nil)
}
