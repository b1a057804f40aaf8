apiVersion: 1
providers:
  - name: fullbore
    folder: fullbore
    type: file
    options: {path: /etc/grafana/dashboards}
