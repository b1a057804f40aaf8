// Frameserver acknowledges the frames of fullbore's default protocol, slowly. Each of its two flags turns on one
// fix from docs/diagnose-tutorial.md. For real work, use package frame.
package main

import (
	"errors"
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	_ "net/http/pprof"
)

func main() {
	address := flag.String("listen", "localhost:8888", "the address for frames")
	debug := flag.String("pprof", "localhost:6060", "the address for net/http/pprof")
	buffer := flag.Bool("buffer", false, "the first fix: buffer both directions")
	reuse := flag.Bool("reuse", false, "the second fix: allocate nothing for a frame")
	flag.Parse()

	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Fatal(http.ListenAndServe(*debug, nil)) }()
	for {
		conn, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go serve(conn, *buffer, *reuse)
	}
}

func serve(conn net.Conn, buffer, reuse bool) {
	defer conn.Close()
	var stream io.ReadWriter = conn
	if buffer {
		both := buffered(conn)
		defer both.Flush()
		stream = both
	}
	answer := answerNaively
	if reuse {
		answer = answerInPlace
	}
	if err := answer(stream); errors.Is(err, errBadFrame) {
		log.Printf("%s: %v", conn.RemoteAddr(), err)
	}
}
