# The rules take the gateways to be the job "fullbore".
groups:
  - name: fullbore
    rules:
      - alert: GatewayDown
        expr: up{job="fullbore"} == 0 or absent(up{job="fullbore"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Gateway {{ $labels.instance }} does not answer scrapes"

      - alert: RouteFailing
        expr: |
          sum by (route) (rate(fullbore_failures_total{job="fullbore"}[5m]))
            / sum by (route) (rate(fullbore_requests_total{job="fullbore"}[5m])) > 0.05
          and sum by (route) (rate(fullbore_requests_total{job="fullbore"}[5m])) > 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests on route {{ $labels.route }} fail"

      # A stream or a tunnel counts with its whole length, so leave their routes out with route!~"…".
      - alert: RouteSlow
        expr: |
          histogram_quantile(0.99, sum by (route, le) (rate(fullbore_request_duration_seconds_bucket{job="fullbore"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The 99th percentile on route {{ $labels.route }} is {{ $value | humanizeDuration }}"
          description: >-
            {{ with printf "topk(1, sum by (phase) (rate(fullbore_request_phase_seconds_total{job='fullbore', route=%q}[5m])))" $labels.route | query -}}
            Its requests spend the most time in the phase {{ . | first | label "phase" }}. {{ end }}The status page names the server.

      # These phases come before a server has the request, and usually take next to nothing.
      - alert: RequestsHeldUp
        expr: |
          sum by (route, phase) (rate(fullbore_request_phase_seconds_total{job="fullbore", phase=~"guards|queue|connect"}[5m]))
            / on (route) group_left () (sum by (route) (rate(fullbore_requests_total{job="fullbore"}[5m])) > 1) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The mean request on route {{ $labels.route }} spends {{ $value | humanizeDuration }} in the phase {{ $labels.phase }}"

      - alert: UpstreamDown
        expr: fullbore_upstream_servers{job="fullbore", state="up"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Upstream {{ $labels.upstream }} has no server that is up, as {{ $labels.instance }} sees it"

      - alert: ServersOut
        expr: max by (upstream) (sum without (state) (fullbore_upstream_servers{job="fullbore", state!~"up|draining"})) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Upstream {{ $labels.upstream }} has {{ $value }} of its servers out"

      - alert: SheddingLoad
        expr: sum by (route) (rate(fullbore_errors_total{job="fullbore", cause=~"overloaded|local_limit"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Route {{ $labels.route }} turns requests away for lack of room"

      - alert: FramesFailing
        expr: |
          sum by (job, listener) (rate(fullbore_frame_errors_total[5m]))
            / sum by (job, listener) (rate(fullbore_frame_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the frames on {{ $labels.listener }} fail"

      - alert: ReloadFailed
        expr: increase(fullbore_reloads_total{job="fullbore", result="failed"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a new configuration and serves the old one; its log says why"

      - alert: CertificateExpiring
        expr: fullbore_certificate_expiry_timestamp_seconds{job="fullbore"} - time() < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.file }} on {{ $labels.instance }} has {{ $value | humanizeDuration }} left"

      - alert: CertificateExpired
        expr: fullbore_certificate_expiry_timestamp_seconds{job="fullbore"} < time()
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.file }} on {{ $labels.instance }} has expired"

      - alert: AccessLogDropping
        expr: increase(fullbore_access_log_dropped_total{job="fullbore"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops lines of its access log"

      - alert: LogDropping
        expr: increase(fullbore_log_dropped_total{job="fullbore"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops lines of its own log, since stderr is not read fast enough"

      - alert: MemoryRunningOut
        expr: sum by (instance) (increase(fullbore_memory_shed_total{job="fullbore"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} sheds load to keep within its memory budget"

      - alert: DescriptorsRunningOut
        expr: process_open_fds{job="fullbore"} / process_max_fds{job="fullbore"} > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors"

      - alert: GatewayBusy
        expr: rate(process_cpu_seconds_total{job="fullbore"}[5m]) / go_sched_gomaxprocs_threads{job="fullbore"} > 0.85
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its cores"
