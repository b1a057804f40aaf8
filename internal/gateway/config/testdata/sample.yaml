# Every key that needs no other file.
listen:
  - address: :8080
    name: internal
    timeouts: {head: 5s, idle: 2m}
  - {address: :8081}
admin: 127.0.0.1:9901
trusted_proxies: [10.0.0.0/8, 192.168.1.7]
shutdown: {delay: 5s, timeout: 30s}

upstreams:
  api: &api
    servers: [http://10.0.0.1:9000, http://api.internal:9000]
    balance: hash
    hash_by: header:X-User
    timeouts: {connect: 1s, response: 30s}
    resolve_interval: 10s
  site:
    <<: *api
    servers: unix:///run/site.sock
  greeter:
    servers:
      - url: grpcs://greeter.internal
    tls: {server_name: greeter.example.com}
    http_version: 2
    connections: {min: 2, max_age: 10m, idle_timeout: 90s}

routes:
  - name: v1
    match:
      host: Bücher.example
      path_prefix: /v1
      methods: [get, PUT]
      headers: {X-Canary: 010}
    upstream: api
    strip_prefix: true
    timeouts: {response: 5m}
  - match: {listener: internal, grpc_service: helloworld.Greeter, grpc_method: SayHello}
    upstream: greeter
  - match: {host: "*.example.com", path: /robots.txt}
    upstream: api
  - upstream: site
