# Needs your own image, and a Secret with the tokens, the model's key and REDIS_URL:
#   kubectl create secret generic chinwag --from-env-file=.env
apiVersion: v1
kind: ConfigMap
metadata:
  name: chinwag
data:
  config.yaml: |
    agent: {name: chinwag}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chinwag-gateway
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: chinwag, role: gateway}
  template:
    metadata:
      labels: {app: chinwag, role: gateway}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: gateway
          image: chinwag:0.1.0
          args: [gateway]
          envFrom: [{secretRef: {name: chinwag}}]
          ports: [{name: http, containerPort: 8080}, {name: metrics, containerPort: 9464}]
          startupProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 2, timeoutSeconds: 3, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 10, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 3}
          lifecycle:
            preStop:  # until the Service has stopped sending requests here
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 50m, memory: 160Mi}
            limits: {memory: 384Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: config, mountPath: /etc/chinwag}, {name: tmp, mountPath: /tmp}]
      volumes: [{name: config, configMap: {name: chinwag}}, {name: tmp, emptyDir: {}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: chinwag-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: chinwag, role: gateway}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chinwag-worker
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: chinwag, role: worker}
  template:
    metadata:
      labels: {app: chinwag, role: worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: worker
          image: chinwag:0.1.0
          args: [worker]
          envFrom: [{secretRef: {name: chinwag}}]
          ports: [{name: http, containerPort: 8080}, {name: metrics, containerPort: 9464}]
          startupProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 2, timeoutSeconds: 3, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 10, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 3}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: config, mountPath: /etc/chinwag}, {name: tmp, mountPath: /tmp}]
      volumes: [{name: config, configMap: {name: chinwag}}, {name: tmp, emptyDir: {}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: chinwag-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: chinwag, role: worker}
---
# Only for Slack over HTTP: route /slack/events here. Socket Mode and Discord need no way in.
apiVersion: v1
kind: Service
metadata:
  name: chinwag
spec:
  selector: {app: chinwag, role: gateway}
  ports: [{name: http, port: 80, targetPort: http}]
