package config

import (
	"fmt"
	"testing"
)

func TestRelayToItselfIsRefused(t *testing.T) {
	const text = `listen: [{address: ':1', protocol: tcp, upstream: a}, {address: '127.0.0.1:2', protocol: tcp, upstream: b}]
upstreams: {a: {servers: 'tcp://%s'}, b: {servers: 'tcp://%s'}}`
	wantOneProblem(t, fmt.Sprintf(text, "127.0.0.1:1", "db:3"), "go in circles")
	wantOneProblem(t, fmt.Sprintf(text, "127.0.0.1:2", "localhost:1"), "go in circles")
	mustParse(t, fmt.Sprintf(text, "127.0.0.1:2", "db:1"))
}
