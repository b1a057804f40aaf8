apiVersion: v1
kind: ConfigMap
metadata:
  name: fullbore
  labels: {app.kubernetes.io/name: fullbore}
data:
  fullbore.yaml: |
    listen: {name: http, address: ":8080"}
    admin: :9901
    access_log: stdout
    # The delay covers the time that nodes and balancers take to learn that a pod is leaving.
    shutdown: {delay: 10s, timeout: 20s}

    upstreams:
      app:
        # Name a headless Service (clusterIP: None), so that each of its pods is a server.
        servers: [http://app:9000]
        health: {path: /healthz, interval: 2s}

    routes:
      - name: app
        upstream: app
