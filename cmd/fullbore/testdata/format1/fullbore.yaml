format: 1
listen:
  - {address: ":8080", name: internal, proxy_protocol: [10.0.0.0/24], timeouts: {head: 5s, idle: 2m}}
  - address: :8443
    name: public
    tls: {cert: "${CERT}", key: "${KEY}"}
    client_certs: {ca: "${CERT}", optional: true}
  - {address: ":2775", protocol: frame, upstream: sms, layout: smpp.layout.yaml, max_frame_size: 64KiB, auth: {credentials: ["${SECRET}"]}}
  - {address: ":8888", protocol: frame, upstream: billing, auth: none}
  - {address: ":5432", protocol: tcp, upstream: database}
admin: {address: 127.0.0.1:9901, pprof: true}
access_log: stdout
trusted_proxies: [10.0.0.0/8]
shutdown: {delay: 5s, timeout: 20s}

upstreams:
  api: &api
    servers: [{url: "http://10.0.0.1:9000", weight: 3}, http://api.internal:9000]
    balance: hash
    hash_by: cookie:session
    timeouts: {connect: 5s, response: 60s, stream_idle: 1h}
    resolve_interval: 10s
    max_requests: 500
    health: {type: http, path: /healthz, host: api.internal, statuses: [200], interval: 2s, timeout: 1s, fall: 3, rise: 1}
    ejection: {after: 3, duration: 10s, statuses: [503]}
    retry: {attempts: 2, statuses: [503], on_timeout: true, budget_percent: 10}
  canary:
    <<: *api
    servers: [https://10.0.1.1]
    http_version: auto
    tls: {insecure_skip_verify: true}
    ejection: {off: true}
  greeter:
    servers: [grpcs://greeter.internal:443]
    tls: {ca: "${CERT}", cert: "${CERT}", key: "${KEY}", server_name: greeter.example.com}
    connections: {min: 2, max_age: 10m, idle_timeout: 90s}
    health: {service: helloworld.Greeter}
    retry: {grpc_statuses: [UNAVAILABLE]}
  site: {servers: [unix:///run/site.sock], balance: round_robin}
  office: {servers: [h2c://10.0.0.4:9000]}
  sms: {servers: [frames://10.0.0.6:2775], max_reply_size: 8KiB, stall_timeout: 2s}
  billing: {servers: [frame://10.0.0.7:8888], credential: "${SECRET}"}
  database: {servers: [tcp://10.0.0.8:5432]}

routes:
  - name: v1
    match: {host: api.example.com, path_prefix: /v1, methods: [GET, PUT, OPTIONS]}
    split: [{upstream: api, weight: 95}, {upstream: canary, weight: 5}]
    split_by: client_ip
    strip_prefix: true
    max_requests: 100
    timeouts: {response: 5m}
    max_body: 10MiB
    auth:
      api_keys: {header: X-API-Key, query: key, keys: ["${SECRET}"]}
      jwt:
        jwks_url: https://id.example.com/keys
        ca: ${CERT}
        refresh: 10m
        issuer: https://id.example.com/
        audience: api
        algorithms: [ES256]
        leeway: 5s
        claim_headers: {X-User: sub}
    rate_limit: [{rate: 100/s, burst: 200, by: client_ip}, {rate: 10000/h, by: api_key}]
    cors: {origins: ["https://*.example.com"], methods: [PUT], headers: [X-API-Key], expose_headers: [ETag], credentials: true, max_age: 1h}
  - match: {listener: public, host: "*.example.com", path_prefix: /office}
    upstream: office
    allow: [192.0.2.0/24]
    deny: [192.0.2.7]
    auth:
      client_cert: {names: [desk.internal]}
      forward: {url: "https://auth.internal/verify", ca: "${CERT}", timeout: 1s, copy_headers: [X-Groups]}
    rewrite: {prefix: /app, host: office.internal}
  - match: {listener: internal, grpc_service: helloworld.Greeter, grpc_method: SayHello}
    upstream: greeter
    auth: {jwt: {secret: "${SECRET}", issuer: gate, audience: greeter}}
  - match: {path: /version, headers: {Accept: text/plain}}
    auth: {jwt: {key_file: "${CERT}", issuer: gate, audience: version}}
    respond: {status: 200, body: "3"}
  - {match: {path_prefix: /old}, redirect: {scheme: https, host: www.example.com, port: 8443, prefix: /new, status: 301}}
  - {match: {path: /home}, redirect: {path: /}}
  - upstream: site
    request_id: true
    request_headers: {set: {X-Env: production}, remove: [X-Real-IP]}
    response_headers: {set: {X-Frame-Options: DENY}, remove: [Server]}
    compress: {encodings: [zstd, gzip], types: [text/*], min_size: 2KiB}
