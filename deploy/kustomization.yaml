# Three replicas behind HAProxy, as the service "trit"; see docs/replicas.md.
#
#   kubectl create secret generic trit --from-literal=api-key=choose-a-long-one
#   kubectl apply -k deploy

apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [kubernetes/replicas.yaml, kubernetes/router.yaml]
configMapGenerator:
  - name: trit-router
    files: [haproxy.cfg]
images:
  - name: trit
    newName: registry.invalid/trit # Name the registry to which you pushed the image.
    newTag: 0.2.0
