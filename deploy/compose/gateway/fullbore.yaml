listen:
  - {name: web, address: ":8080"}
  - {name: frames, address: ":8888", protocol: frame, upstream: billing}
admin: :9901

upstreams:
  api:
    servers: [http://echo-a:9000, http://echo-b:9000]
    health: {path: /healthz, interval: 2s}
    max_requests: auto
  canary:
    servers: [http://echo-b:9000]
  greeter:
    servers: [grpc://echo-a:9000, grpc://echo-b:9000]
    health: {interval: 2s}
  billing:
    servers: [frame://echo-frames:8888]

routes:
  - {name: api, match: {path_prefix: /api}, upstream: api}
  - {name: flaky, match: {path_prefix: /flaky}, upstream: api, mirror: canary}
  - {name: cached, match: {path_prefix: /cached}, upstream: api, cache: {default_ttl: 10s}}
  - {name: greeter, match: {grpc_service: helloworld.Greeter}, upstream: greeter}
