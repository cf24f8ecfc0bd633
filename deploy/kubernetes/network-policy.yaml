# Nothing reaches these pods but what is allowed below. TLS does not depend on it: some networks ignore policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: regionmatch}
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: scheduler}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: scheduler}
  ingress:
    - ports: [{port: 8786}]
      from:
        - podSelector:
            matchExpressions: [{key: app.kubernetes.io/component, operator: In, values: [worker, index, evaluate]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: worker}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: worker}
  ingress:
    - ports: [{port: 9000}]
      from:
        - podSelector:
            matchExpressions: [{key: app.kubernetes.io/component, operator: In, values: [scheduler, worker]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: search}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: search}
  ingress:
    - ports: [{port: 8000}]
      from:
        - namespaceSelector:
            matchLabels: {regionmatch-client: "true"}
