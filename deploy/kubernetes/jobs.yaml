# Indexing every night, and an evaluation every Sunday. Both leave their record in the store.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: cache-index}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 15Gi}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: index}
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 82800
      template:
        metadata:
          labels: {app.kubernetes.io/name: regionmatch, app.kubernetes.io/component: index}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: index
              image: regionmatch
              command: [regionmatch, index]
              envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: aws, optional: true}}]
              args: ["$(SOURCE)", --scheduler, "tls://scheduler:8786"]
              resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 8Gi}}
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                - {name: cache, mountPath: /cache}
                - {name: tls, mountPath: /etc/regionmatch/tls, readOnly: true}
          volumes:
            - {name: tmp, emptyDir: {}}
            - {name: cache, persistentVolumeClaim: {claimName: cache-index}}
            - {name: tls, secret: {secretName: tls-client, defaultMode: 0440}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: cache-evaluate}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 15Gi}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: evaluate}
spec:
  schedule: "0 6 * * 0"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 82800
      template:
        metadata:
          labels: {app.kubernetes.io/name: regionmatch, app.kubernetes.io/component: evaluate}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: evaluate
              image: regionmatch
              command: [regionmatch, evaluate]
              envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: aws, optional: true}}]
              args: [--labels, "$(LABELS)", --queries, "1000", --scheduler, "tls://scheduler:8786"]
              resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 8Gi}}
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                - {name: cache, mountPath: /cache}
                - {name: tls, mountPath: /etc/regionmatch/tls, readOnly: true}
          volumes:
            - {name: tmp, emptyDir: {}}
            - {name: cache, persistentVolumeClaim: {claimName: cache-evaluate}}
            - {name: tls, secret: {secretName: tls-client, defaultMode: 0440}}
