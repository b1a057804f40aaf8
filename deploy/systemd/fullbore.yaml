listen: :80
admin: 127.0.0.1:9901
access_log: /var/log/fullbore/access.log

upstreams:
  app:
    servers: [http://127.0.0.1:9000]

routes:
  - upstream: app
