global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: fullbore
    static_configs: [{targets: ["gateway:9901"]}]
  - job_name: frame-server
    static_configs: [{targets: ["echo-frames:9901"]}]
  - job_name: node
    static_configs: [{targets: ["gateway:9100"]}]
