package main

import (
	"bytes"
	"crypto/tls"
	"embed"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"text/template"
	"time"
)

//go:embed peers
var peerFiles embed.FS

var peerConfigs = template.Must(template.ParseFS(peerFiles, "peers/*"))

// A proxy is a contender in front of an origin.
type proxy struct {
	name  string
	start func(*rig, site) (*server, error)
	slow  bool // it costs several times what the others do
}

// share gives a slow proxy fewer requests, so that its turns span the same time as the others'.
func (p proxy) share(t traffic) traffic {
	const least = 4000 // enough to outweigh the opening of connections
	if p.slow {
		t.requests = min(t.requests, least)
	}
	return t
}

// proxies returns fullbore and then its peers.
func (r *rig) proxies() []proxy {
	return append([]proxy{{name: "fullbore", start: (*rig).startGateway}}, r.peers...)
}

// peerKinds are the proxies that peers/ has settings for, by the names of their programs.
var peerKinds = map[string]struct {
	name  string
	start func(r *rig, program string, s site) (*server, error)
	slow  bool
}{
	"nginx":   {"nginx", (*rig).startNginx, false},
	"haproxy": {"HAProxy", (*rig).startHAProxy, false},
	"caddy":   {"Caddy", (*rig).startCaddy, true},
	"traefik": {"Traefik", (*rig).startTraefik, true},
}

// findPeers returns nginx and HAProxy, Caddy and Traefik if they are on the PATH, and the further programs.
func findPeers(further []string) (peers []proxy, err error) {
	programs := []string{"nginx", "haproxy"}
	for _, optional := range []string{"caddy", "traefik"} {
		if _, err := findProgram(optional); err == nil {
			programs = append(programs, optional)
		}
	}
	for _, program := range further {
		path, err := findProgram(program)
		if err == nil {
			path, err = filepath.Abs(path)
		}
		if err != nil {
			return nil, fmt.Errorf("--peer: %w", err)
		}
		programs = append(programs, path)
	}
	for _, program := range programs {
		kind, known := peerKinds[filepath.Base(program)]
		if !known {
			return nil, fmt.Errorf("--peer %s: the program must be called nginx, haproxy, caddy or traefik", program)
		}
		if slices.ContainsFunc(peers, func(p proxy) bool { return p.name == kind.name }) {
			kind.name += " " + statedVersion(program)
		}
		peers = append(peers, proxy{kind.name, func(r *rig, s site) (_ *server, err error) {
			s.Listen, err = freeAddress()
			if err != nil {
				return nil, err
			}
			return kind.start(r, program, s)
		}, kind.slow})
	}
	return peers, nil
}

func (r *rig) startNginx(program string, s site) (*server, error) {
	return r.startFromFile(r.cores.subject, s.Listen, "nginx.conf", s, r.nginxCommand(program)...)
}

func (r *rig) nginxCommand(program string) []string {
	return []string{program, "-p", r.dir, "-e", "stderr", "-c"}
}

func (r *rig) startHAProxy(program string, s site) (*server, error) {
	return r.startFromFile(r.cores.subject, s.Listen, "haproxy.cfg", s, program, "-db", "-f")
}

// collector lets a peer in Go trade memory for CPU.
func (s site) collector() string {
	if s.frugal {
		return "GOGC=100"
	}
	return "GOGC=800"
}

func (r *rig) startCaddy(program string, s site) (*server, error) {
	return r.startFromFile(r.cores.subject, s.Listen, "Caddyfile", s,
		s.collector(), "XDG_DATA_HOME="+r.dir, "XDG_CONFIG_HOME="+r.dir, program, "run", "--adapter", "caddyfile", "--config")
}

// startTraefik waits for its route as well, which it loads after opening its port.
func (r *rig) startTraefik(program string, s site) (*server, error) {
	server, err := r.startFromFile(r.cores.subject, s.Listen, "traefik.yaml", s, s.collector(), program,
		"--global.checkNewVersion=false", "--global.sendAnonymousUsage=false", "--experimental.fastProxy=true",
		"--entryPoints.gateway.address="+s.Listen, "--providers.file.filename")
	if err != nil {
		return nil, err
	}
	url := "http://" + s.Listen
	if s.TLS {
		url = "https://" + s.Listen
	}
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: trustingAnyone()}}
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline) && r.ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if reply, err := client.Get(url); err == nil && reply.Body.Close() == nil && reply.StatusCode != http.StatusNotFound {
			return server, nil
		}
	}
	return nil, errors.New("traefik did not load its route")
}

// trustingAnyone suits the rig's own servers on loopback, and offers the key exchange that h2load does.
func trustingAnyone() *tls.Config {
	return &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}
}

// startFromFile fills in a file from peers/, and runs command with its path.
func (r *rig) startFromFile(core int, address, config string, fields any, command ...string) (*server, error) {
	var text bytes.Buffer
	if err := peerConfigs.ExecuteTemplate(&text, config, fields); err != nil {
		return nil, err
	}
	file, err := r.write(config, text.Bytes())
	if err != nil {
		return nil, err
	}
	return r.serve(core, address, append(command, file)...)
}
