apiVersion: apps/v1
kind: Deployment
metadata:
  name: fullbore
  labels: {app.kubernetes.io/name: fullbore}
spec:
  # The autoscaler sets replicas.
  selector:
    matchLabels: {app.kubernetes.io/name: fullbore, app.kubernetes.io/component: gateway}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: fullbore, app.kubernetes.io/component: gateway}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9901"}
    spec:
      # Keep it above shutdown.delay plus shutdown.timeout.
      terminationGracePeriodSeconds: 35
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: fullbore, app.kubernetes.io/component: gateway}
      containers:
        - name: gateway
          image: fullbore
          args: [serve, -f, /etc/fullbore/fullbore.yaml, --watch]
          env:
            # A loop for each core that is requested. A CPU limit would do that too, but it throttles.
            - name: GOMAXPROCS
              valueFrom:
                resourceFieldRef: {resource: requests.cpu, divisor: "1"}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9901}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The whole folder: a subPath mount never sees a change.
            - {name: config, mountPath: /etc/fullbore, readOnly: true}
      volumes:
        - name: config
          configMap: {name: fullbore}
