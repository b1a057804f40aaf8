package echo

import (
	"errors"
	"io"
	"sync"

	"google.golang.org/grpc"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	v1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	v1alpha "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

const greeterSchema = `
	name: "helloworld.proto" package: "helloworld" syntax: "proto3"
	message_type {name: "HelloRequest" field {name: "name" json_name: "name" number: 1 label: LABEL_OPTIONAL type: TYPE_STRING}}
	message_type {name: "HelloReply" field {name: "message" json_name: "message" number: 1 label: LABEL_OPTIONAL type: TYPE_STRING}}
	service {name: "Greeter" method {name: "SayHello" input_type: ".helloworld.HelloRequest" output_type: ".helloworld.HelloReply"}}`

// reflector has a registry of its own: in the global one, helloworld would clash with a program's own copy.
var reflector = sync.OnceValue(func() v1.ServerReflectionServer {
	var schema descriptorpb.FileDescriptorProto
	must(prototext.Unmarshal([]byte(greeterSchema), &schema))
	greeter, err := protodesc.NewFile(&schema, nil)
	must(err)
	files := new(protoregistry.Files)
	must(errors.Join(
		files.RegisterFile(greeter),
		files.RegisterFile(health.File_grpc_health_v1_health_proto),
		files.RegisterFile(v1.File_grpc_reflection_v1_reflection_proto),
		files.RegisterFile(v1alpha.File_grpc_reflection_v1alpha_reflection_proto),
	))
	return reflection.NewServerV1(reflection.ServerOptions{
		Services: serviceList{}, DescriptorResolver: files, ExtensionResolver: new(protoregistry.Types),
	})
})

// must is for errors that only a mistake in the schema above can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

type serviceList struct{}

func (serviceList) GetServiceInfo() map[string]grpc.ServiceInfo {
	list := map[string]grpc.ServiceInfo{}
	for _, name := range services {
		list[name] = grpc.ServiceInfo{}
	}
	return list
}

func reflectSchema(_ *handler, b, request []byte) ([]byte, *outcome) {
	one := &singleRequestStream{request: new(v1.ServerReflectionRequest)}
	err := proto.Unmarshal(request, one.request)
	if err == nil {
		err = reflector().ServerReflectionInfo(one)
	}
	if err != nil {
		return nil, errMalformed
	}
	b, err = proto.MarshalOptions{}.MarshalAppend(b, one.answer)
	if err != nil {
		return nil, errMalformed
	}
	return b, nil
}

// singleRequestStream is a stream that ends after one message, so grpc-go's server answers it without blocking.
type singleRequestStream struct {
	grpc.ServerStream
	request *v1.ServerReflectionRequest
	answer  *v1.ServerReflectionResponse
}

func (s *singleRequestStream) Recv() (*v1.ServerReflectionRequest, error) {
	if s.answer != nil {
		return nil, io.EOF
	}
	return s.request, nil
}

func (s *singleRequestStream) Send(answer *v1.ServerReflectionResponse) error {
	s.answer = answer
	return nil
}
