# Traefik sets the X-Forwarded headers by itself. Its other settings are flags, in peers.go.
http:
  routers:
    all:
      rule: PathPrefix(`/`)
      service: origin
      {{- if .TLS}}
      tls: {}
      {{- end}}
  services:
    origin:
      loadBalancer:
        serversTransport: pooled
        servers:
          - url: {{if .GRPC}}h2c{{else}}http{{end}}://{{.Origin}}
  serversTransports:
    pooled:
      maxIdleConnsPerHost: 2048
{{- if .TLS}}
tls:
  stores:
    default:
      defaultCertificate: {certFile: "{{.Certificate}}", keyFile: "{{.Certificate}}"}
{{- end}}
