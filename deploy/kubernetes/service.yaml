# The admin port is left out on purpose. Reach it with: kubectl port-forward deployment/fullbore 9901
apiVersion: v1
kind: Service
metadata:
  name: fullbore
  labels: {app.kubernetes.io/name: fullbore}
spec:
  selector: {app.kubernetes.io/name: fullbore, app.kubernetes.io/component: gateway}
  ports:
    - {name: http, port: 80, targetPort: http}
