# A gateway under load, with its dashboards: docker compose -f deploy/compose/compose.yaml up --build
# Grafana is at http://localhost:3000, and the gateway's status page at http://localhost:9901.
name: fullbore

x-fullbore: &fullbore
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  gateway:
    <<: *fullbore
    command: [serve, -f, /etc/fullbore/fullbore.yaml, --watch]
    volumes: ["./gateway:/etc/fullbore:ro"]
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8888:8888", "127.0.0.1:9901:9901"]
    stop_grace_period: 25s
    depends_on: [echo-a, echo-b, echo-frames]

  echo-a:
    <<: *fullbore
    command: [echo, --listen, ":9000"]
  echo-b:
    <<: *fullbore
    command: [echo, --listen, ":9000"]
  echo-frames:
    <<: *fullbore
    command: [echo, --protocol, frame, --listen, ":8888", --admin, ":9901"]

  load-http:
    <<: *fullbore
    command: [load, "http://gateway:8080/api/users?size=2KiB&delay=3ms", -R, "200", -c, "16", -d, 1h]
    depends_on: [gateway]
  load-failures:
    <<: *fullbore
    command: [load, "http://gateway:8080/flaky?status=500", -R, "3", -c, "1", -d, 1h]
    depends_on: [gateway]
  load-cached:
    <<: *fullbore
    command: [load, "http://gateway:8080/cached?size=1024", -R, "50", -c, "2", -d, 1h]
    depends_on: [gateway]
  load-grpc:
    <<: *fullbore
    command: [load, "grpc://gateway:8080/helloworld.Greeter/SayHello", -R, "200", -c, "2", -m, "8", -d, 1h]
    depends_on: [gateway]
  load-frames:
    <<: *fullbore
    command: [load, "frame://gateway:8888", -R, "500", -c, "4", -m, "16", -d, 1h]
    depends_on: [gateway]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus/data, "--web.listen-address=:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]

  node-exporter:
    image: prom/node-exporter:v1.9.1
    restart: unless-stopped
    command: [--path.rootfs=/host, "--web.listen-address=:9100"]
    volumes: ["/:/host:ro"]
    pid: host
    # So that its figures for the network and for TCP are the gateway's.
    network_mode: service:gateway
    depends_on:
      gateway: {condition: service_started, restart: true}

  grafana:
    image: grafana/grafana:12.0.2
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/http.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]

volumes:
  prometheus:
