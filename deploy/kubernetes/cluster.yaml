# The scheduler and the workers. Their HTTP ports are on loopback, and the others take only TLS with a certificate.
apiVersion: v1
kind: Service
metadata: {name: scheduler}
spec:
  selector: {app.kubernetes.io/name: regionmatch, app.kubernetes.io/component: scheduler}
  ports: [{name: tls, port: 8786}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: scheduler}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: regionmatch, app.kubernetes.io/component: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: regionmatch, app.kubernetes.io/component: scheduler}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: scheduler
          image: regionmatch
          command: [dask, scheduler]
          args: [--host, 0.0.0.0, --port, "8786", --protocol, tls, --dashboard-address, "127.0.0.1:8787"]
          ports: [{containerPort: 8786}]
          readinessProbe:
            exec: {command: [python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8787/health')"]}
            timeoutSeconds: 5
          resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 2Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /etc/regionmatch/tls, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: tls, secret: {secretName: tls-scheduler, defaultMode: 0440}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: worker}
spec:
  replicas: 2
  serviceName: worker
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: regionmatch, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: regionmatch, app.kubernetes.io/component: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: worker
          image: regionmatch
          command: [dask, worker, "tls://scheduler:8786"]
          envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: aws, optional: true}}]
          # Without --memory-limit, Dask takes the container's limit × its threads ÷ the node's cores, and soon pauses.
          args: [--nthreads, "2", --memory-limit, 6GiB, --worker-port, "9000", --no-nanny, --death-timeout, "60",
                 --no-dashboard, --dashboard-address, "127.0.0.1:0"]
          ports: [{containerPort: 9000}]
          resources: {requests: {cpu: "2", memory: 2Gi}, limits: {memory: 6Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: cache, mountPath: /cache}
            - {name: tls, mountPath: /etc/regionmatch/tls, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: tls, secret: {secretName: tls-worker, defaultMode: 0440}}
  volumeClaimTemplates:
    - metadata: {name: cache}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 15Gi}}}
