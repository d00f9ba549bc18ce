apiVersion: apps/v1
kind: Deployment
metadata:
  name: surefoot-worker
spec:
  # No `replicas`: the scaler owns that number, and each deploy would reset it.
  strategy:
    rollingUpdate: { maxUnavailable: 0 } # old workers stay until the migration has let new ones become ready
  selector:
    matchLabels:
      app.kubernetes.io/name: surefoot
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: surefoot
        app.kubernetes.io/component: worker
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9400"
    spec:
      terminationGracePeriodSeconds: 40 # at least the worker's --grace plus 10 s
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: surefoot-worker
          args: [worker, "tasks:app", --grace, "25", --health, "0.0.0.0:9400", --log-format, json]
          env:
            # A runner that leaks past this is replaced. Keep it above the app's import, and well below the limit.
            - { name: SUREFOOT_MAX_MEMORY, value: 1Gi }
          envFrom:
            - secretRef: { name: surefoot-worker }
          ports:
            - { name: health, containerPort: 9400 }
          startupProbe:
            httpGet: { path: /health/live, port: health }
            periodSeconds: 2
            failureThreshold: 30
          # This does not depend on the database, so an outage restarts nothing.
          livenessProbe:
            httpGet: { path: /health/live, port: health }
            timeoutSeconds: 8
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /health/ready, port: health }
            timeoutSeconds: 8
          resources:
            requests: { cpu: "1", memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: scratch
          emptyDir: { sizeLimit: 4Gi }
