apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: fullbore
  labels: {app.kubernetes.io/name: fullbore}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: fullbore}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
  behavior:
    scaleDown:
      # Each pod that leaves ends its WebSockets and streams, so they leave one at a time.
      policies: [{type: Pods, value: 1, periodSeconds: 60}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fullbore
  labels: {app.kubernetes.io/name: fullbore}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: fullbore, app.kubernetes.io/component: gateway}
