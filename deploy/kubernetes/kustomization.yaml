# The gateway: kubectl apply -k deploy/kubernetes
# load-job.yaml is left out, since applying it starts a load test.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - configmap.yaml
  - deployment.yaml
  - service.yaml
  - scaling.yaml
images:
  - name: fullbore
    newName: registry.example.com/fullbore # where you pushed the image of deploy/Dockerfile
    newTag: latest
