listen: 127.0.0.1:0
routes:
  - respond: 204
