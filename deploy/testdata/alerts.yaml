# For promtool test rules. A sick gateway fires each alert, and the well one beside it none.
rule_files: [../compose/prometheus/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="fullbore", instance="sick"}', values: 0x20}
      - {series: 'up{job="fullbore", instance="well"}', values: 1x20}
      - {series: 'fullbore_requests_total{job="fullbore", route="sick"}', values: 0+600x20}
      - {series: 'fullbore_failures_total{job="fullbore", route="sick"}', values: 0+60x20}
      - {series: 'fullbore_requests_total{job="fullbore", route="well"}', values: 0+600x20}
      - {series: 'fullbore_failures_total{job="fullbore", route="well"}', values: 0+6x20}
      - {series: 'fullbore_requests_total{job="fullbore", route="quiet"}', values: 0+1x20}
      - {series: 'fullbore_failures_total{job="fullbore", route="quiet"}', values: 0+1x20}
      - {series: 'fullbore_request_duration_seconds_bucket{job="fullbore", route="sick", le="1"}', values: 0+90x20}
      - {series: 'fullbore_request_duration_seconds_bucket{job="fullbore", route="sick", le="5"}', values: 0+100x20}
      - {series: 'fullbore_request_duration_seconds_bucket{job="fullbore", route="sick", le="+Inf"}', values: 0+100x20}
      - {series: 'fullbore_request_duration_seconds_bucket{job="fullbore", route="well", le="1"}', values: 0+100x20}
      - {series: 'fullbore_request_duration_seconds_bucket{job="fullbore", route="well", le="+Inf"}', values: 0+100x20}
      - {series: 'fullbore_request_phase_seconds_total{job="fullbore", route="sick", phase="connect"}', values: 0+120x20}
      - {series: 'fullbore_request_phase_seconds_total{job="fullbore", route="sick", phase="upstream"}', values: 0+300x20}
      - {series: 'fullbore_request_phase_seconds_total{job="fullbore", route="well", phase="connect"}', values: 0+1x20}
      - {series: 'fullbore_request_phase_seconds_total{job="fullbore", route="well", phase="response"}', values: 0+400x20}
      - {series: 'fullbore_request_phase_seconds_total{job="fullbore", route="quiet", phase="connect"}', values: 0+1x20}
      - {series: 'fullbore_upstream_servers{job="fullbore", upstream="well", state="draining"}', values: 1x20}
      - {series: 'fullbore_upstream_servers{job="fullbore", upstream="sick", state="up"}', values: 0x20}
      - {series: 'fullbore_upstream_servers{job="fullbore", upstream="sick", state="ejected"}', values: 2x20}
      - {series: 'fullbore_upstream_servers{job="fullbore", upstream="well", state="up"}', values: 2x20}
      - {series: 'fullbore_upstream_servers{job="fullbore", upstream="well", state="ejected"}', values: 0x20}
      - {series: 'fullbore_errors_total{job="fullbore", route="sick", cause="overloaded"}', values: 0+9x20}
      - {series: 'fullbore_errors_total{job="fullbore", route="well", cause="client_gone"}', values: 0+9x20}
      - {series: 'fullbore_frame_requests_total{job="fullbore", listener="sick"}', values: 0+600x20}
      - {series: 'fullbore_frame_errors_total{job="fullbore", listener="sick"}', values: 0+60x20}
      - {series: 'fullbore_frame_requests_total{job="fullbore", listener="well"}', values: 0+600x20}
      - {series: 'fullbore_frame_errors_total{job="fullbore", listener="well"}', values: 0+1x20}
      - {series: 'fullbore_reloads_total{job="fullbore", instance="sick", result="failed"}', values: 0x15 1x4}
      - {series: 'fullbore_reloads_total{job="fullbore", instance="well", result="applied"}', values: 0+1x20}
      - {series: 'fullbore_access_log_dropped_total{job="fullbore", instance="sick"}', values: 0+1x20}
      - {series: 'fullbore_access_log_dropped_total{job="fullbore", instance="well"}', values: 7x20}
      - {series: 'fullbore_certificate_expiry_timestamp_seconds{job="fullbore", instance="sick"}', values: 60x20}
      - {series: 'fullbore_certificate_expiry_timestamp_seconds{job="fullbore", instance="aging"}', values: 864000x20}
      - {series: 'fullbore_certificate_expiry_timestamp_seconds{job="fullbore", instance="well"}', values: 5184000x20}
      - {series: 'fullbore_log_dropped_total{job="fullbore", instance="sick"}', values: 0+1x20}
      - {series: 'fullbore_log_dropped_total{job="fullbore", instance="well"}', values: 7x20}
      - {series: 'fullbore_memory_shed_total{job="fullbore", instance="sick"}', values: 0+1x20}
      - {series: 'fullbore_memory_shed_total{job="fullbore", instance="well"}', values: 7x20}
      - {series: 'process_open_fds{job="fullbore", instance="sick"}', values: 900x20}
      - {series: 'process_max_fds{job="fullbore", instance="sick"}', values: 1024x20}
      - {series: 'process_open_fds{job="fullbore", instance="well"}', values: 90x20}
      - {series: 'process_max_fds{job="fullbore", instance="well"}', values: 1024x20}
      - {series: 'process_cpu_seconds_total{job="fullbore", instance="sick"}', values: 0+58x20}
      - {series: 'go_sched_gomaxprocs_threads{job="fullbore", instance="sick"}', values: 1x20}
      - {series: 'process_cpu_seconds_total{job="fullbore", instance="well"}', values: 0+58x20}
      - {series: 'go_sched_gomaxprocs_threads{job="fullbore", instance="well"}', values: 4x20}
    alert_rule_test:
      - alertname: RouteSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, route: sick}
            exp_annotations:
              summary: The 99th percentile on route sick is 4.6s
              description: Its requests spend the most time in the phase upstream. The status page names the server.
    promql_expr_test:
      - expr: count by (alertname, instance, route, upstream, listener) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="GatewayDown", instance="sick"}', value: 1}
          - {labels: '{alertname="RouteFailing", route="sick"}', value: 1}
          - {labels: '{alertname="RouteSlow", route="sick"}', value: 1}
          - {labels: '{alertname="RequestsHeldUp", route="sick"}', value: 1}
          - {labels: '{alertname="UpstreamDown", upstream="sick"}', value: 1}
          - {labels: '{alertname="ServersOut", upstream="sick"}', value: 1}
          - {labels: '{alertname="SheddingLoad", route="sick"}', value: 1}
          - {labels: '{alertname="FramesFailing", listener="sick"}', value: 1}
          - {labels: '{alertname="ReloadFailed", instance="sick"}', value: 1}
          - {labels: '{alertname="CertificateExpiring", instance="aging"}', value: 1}
          - {labels: '{alertname="CertificateExpiring", instance="sick"}', value: 1}
          - {labels: '{alertname="CertificateExpired", instance="sick"}', value: 1}
          - {labels: '{alertname="AccessLogDropping", instance="sick"}', value: 1}
          - {labels: '{alertname="LogDropping", instance="sick"}', value: 1}
          - {labels: '{alertname="MemoryRunningOut", instance="sick"}', value: 1}
          - {labels: '{alertname="DescriptorsRunningOut", instance="sick"}', value: 1}
          - {labels: '{alertname="GatewayBusy", instance="sick"}', value: 1}
