# One load, shared by four pods that start at the same moment. Set the image and the target, then:
#
#   sed "s/START_TIME/$(( $(date +%s) + 60 ))/" load-job.yaml | kubectl create -f -
#   kubectl wait --for=condition=complete --timeout=10m job/load
#   kubectl logs -l job-name=load --prefix --tail=-1 | fullbore report - --check 'p99<50ms' -o all.html
#
# The checks go to `report`, which sees all requests. A pod that missed one would fail the Job, and end the others.
apiVersion: batch/v1
kind: Job
metadata:
  name: load
spec:
  completionMode: Indexed
  # Keep both equal to the count in --shard.
  completions: 4
  parallelism: 4
  # A second attempt would send its share again, at the wrong time.
  backoffLimit: 0
  activeDeadlineSeconds: 900
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {job-name: load}
      containers:
        - name: load
          image: fullbore:latest
          imagePullPolicy: IfNotPresent
          args:
            - load
            - http://fullbore/
            - --rate=20000
            - --connections=256
            - --duration=1m
            - --warmup=5s
            - --shard=$(SHARD)/4
            - --start-at=START_TIME
            - --json
          env:
            - name: SHARD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            # There is no CPU limit, since throttling would show as latency. This keeps to the request.
            - name: GOMAXPROCS
              value: "2"
          resources:
            requests: {cpu: "2", memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # load needs none, but a copy of this Job that runs warm keeps its queue here.
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
