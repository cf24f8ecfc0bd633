# docs/operations.md has the steps, with the secrets to create first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: regionmatch
resources: [cluster.yaml, jobs.yaml, service.yaml, network-policy.yaml]

images:
  - {name: regionmatch, newName: registry.example.com/regionmatch, newTag: "1"}

configMapGenerator:
  - name: settings
    literals:
      - SOURCE=s3://BUCKET/photos
      - REGIONMATCH_STORE=s3://BUCKET/store
      - AWS_REGION=us-east-1
      - LABELS=folder
      - SERVICE_HOST=search.regionmatch.svc
      - REGIONMATCH_WAIT=600
