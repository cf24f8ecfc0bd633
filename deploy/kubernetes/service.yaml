# The search service and its dashboard. It does not start without the secret `token`.
apiVersion: v1
kind: Service
metadata: {name: search}
spec:
  selector: {app.kubernetes.io/name: regionmatch, app.kubernetes.io/component: search}
  ports: [{name: http, port: 8000}]
  # A browser's session is kept by the pod at which it signed in.
  sessionAffinity: ClientIP
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: search}
spec:
  replicas: 2
  serviceName: search
  selector:
    matchLabels: {app.kubernetes.io/name: regionmatch, app.kubernetes.io/component: search}
  template:
    metadata:
      labels: {app.kubernetes.io/name: regionmatch, app.kubernetes.io/component: search}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: search
          image: regionmatch
          command: [regionmatch, serve]
          envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: aws-read, optional: true}}]
          args: [--host, 0.0.0.0, --port, "8000", --allowed-host, "$(SERVICE_HOST)"]
          env:
            - name: REGIONMATCH_TOKEN
              valueFrom: {secretKeyRef: {name: token, key: token}}
          ports: [{containerPort: 8000}]
          readinessProbe:
            httpGet: {path: /healthz, port: 8000, httpHeaders: [{name: Host, value: localhost}]}
            timeoutSeconds: 5
          resources: {requests: {cpu: "1", memory: 1Gi}, limits: {memory: 4Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: cache, mountPath: /cache}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: cache}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 15Gi}}}
