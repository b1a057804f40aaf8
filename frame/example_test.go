package frame_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"time"

	"github.com/fullbore-go/fullbore/frame"
)

func Example() {
	server, err := frame.Listen("127.0.0.1:0", func(r *frame.Request) frame.Reply {
		fmt.Printf("got %s\n", r.Payload)
		return frame.Reply{Status: frame.OK}
	}, nil)
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	client, err := frame.Dial(ctx, server.Addr().String(), nil)
	if err != nil {
		log.Fatal(err)
	}
	reply, err := client.Submit(ctx, []byte("hi"))
	fmt.Println(reply.Status, err)

	client.Close()
	fmt.Println(server.Shutdown(ctx))
	// Output:
	// got hi
	// 0 <nil>
	// <nil>
}

// A handler answers what it can at once, and leaves the rest to one that may wait.
func ExampleBlocking() {
	const empty frame.Status = 1
	store := frame.Blocking(func(r *frame.Request) frame.Reply {
		time.Sleep(time.Millisecond) // as a database would
		fmt.Printf("stored %s for %s\n", r.Payload, r.Credential())
		return frame.Reply{}
	})
	server, err := frame.Listen("127.0.0.1:0", func(r *frame.Request) frame.Reply {
		if len(r.Payload) == 0 {
			return frame.Reply{Status: empty}
		}
		return store(r)
	}, &frame.ServerOptions{Login: func(r *frame.Request) frame.Reply {
		if !bytes.HasPrefix(r.Payload, []byte("shop-")) {
			return frame.Reply{Status: frame.NotProcessed}
		}
		return frame.Reply{}
	}})
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	client, err := frame.Dial(ctx, server.Addr().String(), &frame.ClientOptions{Credential: []byte("shop-7")})
	if err != nil {
		log.Fatal(err)
	}
	for _, order := range []string{"", "order 1"} {
		reply, err := client.Submit(ctx, []byte(order))
		fmt.Println(reply.Status, err)
	}
	client.Close()
	server.Close()
	// Output:
	// 1 <nil>
	// stored order 1 for shop-7
	// 0 <nil>
}

func ExampleParseLayout() {
	smpp, err := frame.ParseLayout(`
length:   {offset: 0, size: 4}
command:  {offset: 4, size: 4}
status:   {offset: 8, size: 4}
id:       {offset: 12, size: 4}
requests: {submit: 0x04}
replies:  {set: 0x80000000}
`)
	if err != nil {
		log.Fatal(err)
	}
	server, err := frame.Listen("127.0.0.1:0", func(r *frame.Request) frame.Reply {
		return frame.Reply{Payload: fmt.Appendf(nil, "command %d", r.Command)}
	}, &frame.ServerOptions{Layout: smpp})
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	client, err := frame.Dial(ctx, server.Addr().String(), &frame.ClientOptions{Layout: smpp})
	if err != nil {
		log.Fatal(err)
	}
	reply, err := client.Call(ctx, 3, nil)
	fmt.Println(string(reply.Payload), err)
	client.Close()
	server.Close()
	// Output: command 3 <nil>
}
