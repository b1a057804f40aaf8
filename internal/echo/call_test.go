package echo

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	v1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const sayHelloPath = "/helloworld.Greeter/SayHello"

func dial(t *testing.T) (*Server, *grpc.ClientConn) {
	t.Helper()
	s := start(t, Options{})
	c, err := grpc.NewClient(s.Address().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return s, c
}

// A StringValue is the same on the wire as both of the Greeter's messages.
func TestSayHello(t *testing.T) {
	s, c := dial(t)
	var reply wrapperspb.StringValue
	for _, name := range []string{"", "wörld", strings.Repeat("n", 1<<20)} {
		if err := c.Invoke(t.Context(), sayHelloPath, wrapperspb.String(name), &reply); err != nil || reply.Value != "Hello "+name {
			t.Errorf("a name of %d bytes: got %.20q, %v", len(name), reply.Value, err)
		}
	}
	if err := c.Invoke(t.Context(), sayHelloPath, wrapperspb.String(strings.Repeat("n", maxMessage)), &reply); status.Code(err) != codes.ResourceExhausted {
		t.Errorf("too large a message: %v", err)
	}
	if err := c.Invoke(t.Context(), "/helloworld.Greeter/SayBye", &reply, &reply); status.Code(err) != codes.Unimplemented {
		t.Errorf("an unknown method: %v", err)
	}
	awaitRest(t, s)
}

func TestMessagesAreFramedStrictly(t *testing.T) {
	const one = "\x00\x00\x00\x00\x03\x0a\x01a"
	onEachProtocol(t, func(s site) {
		for body, want := range map[string]string{
			one: "0", "": "13", one + one: "13", one[:7]: "13", one + "\x00": "13", "\x01" + one[1:]: "12",
			one[:6] + "\x02a": "13", one[:7] + "\xff": "13",
		} {
			for _, source := range []io.Reader{strings.NewReader(body), iotest.OneByteReader(strings.NewReader(body))} {
				reply, err := s.client.Post(s.url+sayHelloPath, "application/grpc", source)
				if err != nil {
					s.Fatalf("%q: %v", body, err)
				}
				if got := grpcStatus(reply); got != want {
					s.Errorf("%q: status %q, want %s", body, got, want)
				}
				reply.Body.Close()
			}
		}
	})
}

func grpcStatus(reply *http.Response) string {
	_, _ = io.Copy(io.Discard, reply.Body)
	return reply.Header.Get("grpc-status") + reply.Trailer.Get("grpc-status")
}

func TestHealthCheck(t *testing.T) {
	_, c := dial(t)
	for service, want := range map[string]codes.Code{"": codes.OK, "helloworld.Greeter": codes.OK, "other": codes.NotFound} {
		reply, err := health.NewHealthClient(c).Check(t.Context(), &health.HealthCheckRequest{Service: service})
		if status.Code(err) != want || err == nil && reply.Status != health.HealthCheckResponse_SERVING {
			t.Errorf("%q: got %v, %v", service, reply, err)
		}
	}
}

func TestHealthWatchSeesShutdown(t *testing.T) {
	s, c := dial(t)
	watching, err := health.NewHealthClient(c).Watch(t.Context(), &health.HealthCheckRequest{})
	if err != nil {
		t.Fatal(err)
	}
	if reply, err := watching.Recv(); reply.GetStatus() != health.HealthCheckResponse_SERVING {
		t.Fatalf("at first: %v, %v", reply, err)
	}
	s.Shutdown(context.Background())
	if reply, err := watching.Recv(); reply.GetStatus() != health.HealthCheckResponse_NOT_SERVING {
		t.Fatalf("after shutdown: %v, %v", reply, err)
	}
	if _, err := watching.Recv(); status.Code(err) != codes.Unavailable {
		t.Errorf("the call ended with %v", err)
	}
}

func TestReflectionDescribesEveryService(t *testing.T) {
	s, c := dial(t)
	for _, version := range []string{"v1", "v1alpha"} {
		stream, err := c.NewStream(t.Context(), &v1.ServerReflection_ServiceDesc.Streams[0], "/grpc.reflection."+version+".ServerReflection/ServerReflectionInfo")
		if err != nil {
			t.Fatal(err)
		}
		ask := func(question *v1.ServerReflectionRequest) *v1.ServerReflectionResponse {
			answer := new(v1.ServerReflectionResponse)
			if err := stream.SendMsg(question); err != nil {
				t.Fatal(err)
			}
			if err := stream.RecvMsg(answer); err != nil {
				t.Fatal(err)
			}
			return answer
		}
		listed := ask(&v1.ServerReflectionRequest{MessageRequest: &v1.ServerReflectionRequest_ListServices{}}).GetListServicesResponse().GetService()
		if len(listed) != len(services) {
			t.Fatalf("%s lists %v", version, listed)
		}
		for _, service := range listed {
			answer := ask(&v1.ServerReflectionRequest{MessageRequest: &v1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service.Name}})
			var file descriptorpb.FileDescriptorProto
			files := answer.GetFileDescriptorResponse().GetFileDescriptorProto()
			if len(files) == 0 || proto.Unmarshal(files[0], &file) != nil || file.GetPackage()+"."+file.Service[0].GetName() != service.Name {
				t.Errorf("%s: got %v", service.Name, answer)
			}
		}
		_ = stream.CloseSend()
		if err := stream.RecvMsg(new(v1.ServerReflectionResponse)); err != io.EOF { //nolint:errorlint // gRPC returns it bare
			t.Errorf("%s ended with %v", version, err)
		}
	}
	if _, err := protoregistry.GlobalFiles.FindDescriptorByName("helloworld.Greeter"); err == nil {
		t.Error("helloworld is in the global registry")
	}
	awaitRest(t, s)
}
