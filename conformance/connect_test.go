package conformance

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

// connectFeatures selects the cases. They stay inside the suite's own runner.
const connectFeatures = `features:
  versions: [HTTP_VERSION_1, HTTP_VERSION_2]
  protocols: [PROTOCOL_CONNECT, PROTOCOL_GRPC, PROTOCOL_GRPC_WEB]
  codecs: [CODEC_PROTO, CODEC_JSON]
  compressions: [COMPRESSION_IDENTITY, COMPRESSION_GZIP]
  supportsTls: false
  supportsHalfDuplexBidiOverHttp1: true
`

// TestConnectConformance gives the runner of connectrpc/conformance, as the server under test, the
// gateway in front of the suite's reference server.
func TestConnectConformance(t *testing.T) {
	dir := t.TempDir()
	const commands = "connectrpc.com/conformance/cmd/"
	if output, err := exec.Command("go", "build", "-o", dir, commands+"connectconformance", commands+"referenceserver").CombinedOutput(); err != nil {
		t.Fatalf("build the suite: %v\n%s", err, output)
	}
	features := filepath.Join(dir, "features.yaml")
	must(t, os.WriteFile(features, []byte(connectFeatures), 0o600))
	self, err := os.Executable()
	must(t, err)
	orders, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer orders.Close()

	runner := exec.CommandContext(t.Context(), filepath.Join(dir, "connectconformance"),
		"--mode", "server", "--conf", features, "--trace", "--", self, standInFlag, orders.Addr().String())
	var report bytes.Buffer
	runner.Stdout, runner.Stderr = &report, &report
	must(t, runner.Start())
	ended := make(chan error, 1)
	go func() {
		ended <- runner.Wait()
		_ = orders.Close()
	}()
	for {
		order, err := orders.Accept()
		if err != nil {
			break
		}
		defer order.Close()
		fillOrder(t, order, filepath.Join(dir, "referenceserver"))
	}
	if err := <-ended; err != nil {
		t.Fatalf("%v\n%s", err, &report)
	}
	t.Log(&report)
	const fewestCases = 1990
	tally := regexp.MustCompile(`(\d+) passed, 0 failed`).FindStringSubmatch(report.String())
	if tally == nil {
		t.Fatal("the runner gave no tally")
	}
	if passed, _ := strconv.Atoi(tally[1]); passed < fewestCases {
		t.Errorf("%d cases ran, want at least %d", passed, fewestCases)
	}
}

// standInFlag makes this test's binary the program that the runner starts for each kind of server.
const standInFlag = "-stand-in-for"

// standIn joins its input and output to the test, which starts the servers, until the runner stops it.
func standIn(address string) {
	test, err := net.Dial("tcp", address)
	if err != nil {
		panic(err)
	}
	go func() { _, _ = io.Copy(test, os.Stdin) }()
	_, _ = io.Copy(os.Stdout, test)
}

// The numbers of fields in the suite's ServerCompatRequest and ServerCompatResponse.
const (
	httpVersionField protowire.Number = 2
	hostField        protowire.Number = 1
	portField        protowire.Number = 2
)

// fillOrder starts the reference server that the runner asks for, and answers with a gateway's address.
func fillOrder(t *testing.T, order io.ReadWriter, referenceServer string) {
	request := readMessage(t, order)
	var input bytes.Buffer
	writeMessage(t, &input, request)
	server := exec.CommandContext(t.Context(), referenceServer, "-bind", "127.0.0.1")
	server.Stdin = &input
	output, err := server.StdoutPipe()
	must(t, err)
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })

	scheme := map[uint64]string{1: "http", 2: "h2c"}[numberIn(t, request, httpVersionField)]
	port := numberIn(t, readMessage(t, output), portField)
	gateway := netip.MustParseAddrPort(serve(t, nil, fmt.Sprintf("servers: '%s://127.0.0.1:%d'", scheme, port)))

	response := protowire.AppendString(protowire.AppendTag(nil, hostField, protowire.BytesType), gateway.Addr().String())
	response = protowire.AppendVarint(protowire.AppendTag(response, portField, protowire.VarintType), uint64(gateway.Port()))
	writeMessage(t, order, response)
}

func readMessage(t *testing.T, r io.Reader) []byte {
	var size uint32
	must(t, binary.Read(r, binary.BigEndian, &size))
	message := make([]byte, size)
	_, err := io.ReadFull(r, message)
	must(t, err)
	return message
}

func writeMessage(t *testing.T, w io.Writer, message []byte) {
	_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...))
	must(t, err)
}

// numberIn returns an integer field of a Protobuf message.
func numberIn(t *testing.T, message []byte, want protowire.Number) uint64 {
	for len(message) > 0 {
		field, _, size := protowire.ConsumeField(message)
		must(t, protowire.ParseError(size))
		if field == want {
			n, _ := protowire.ConsumeVarint(message[protowire.SizeTag(field):])
			return n
		}
		message = message[size:]
	}
	t.Fatalf("the message has no field %d", want)
	return 0
}
