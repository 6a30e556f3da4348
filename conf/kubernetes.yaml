# Three replicas behind a load balancer, on a Redis that you provide. Set the image and the domain,
# and then:
#
#   kubectl create secret generic sandgate --from-literal=SANDGATE_REDIS=redis://HOST \
#       --from-literal=SANDGATE_ADMIN_TOKEN="$(openssl rand -hex 32)"
#   kubectl apply -f conf/kubernetes.yaml
#
# After a change to the settings or the secret: kubectl rollout restart deployment/sandgate
apiVersion: v1
kind: ConfigMap
metadata:
  name: sandgate
data:
  sandgate.conf: |
    domain = sandboxes.example.com
    listen = *:8080
    admin = *:9901
    probes = *:9902
    # With no CPU limit, the default would be a worker for each CPU of the node.
    workers = 2
    # Well under the memory limit.
    max-buffered = 512m
    # Longer than your load balancer takes to drop a node that has no ready pod.
    drain-delay = 30s
    drain-timeout = 1h
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandgate
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: sandgate}
  # Replacements start first. Pods that are draining do not count, so they drain side by side.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  minReadySeconds: 10
  template:
    metadata:
      labels: {app.kubernetes.io/name: sandgate}
    spec:
      # Longer than drain-delay and drain-timeout together. No preStop hook is needed.
      terminationGracePeriodSeconds: 3660
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: sandgate}
      containers:
        - name: sandgate
          image: sandgate:0.1.0
          envFrom:
            - secretRef: {name: sandgate}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9901}
            - {name: probes, containerPort: 9902}
          # Deleting a pod takes it out of the Service at once. The probe must not fail before
          # drain-delay is over, or its node would drop what the load balancer still sends there.
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 2
            failureThreshold: 7
          # It passes without Redis and during a drain. A restart cuts streams, so it is patient.
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/sandgate, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: sandgate}
---
apiVersion: v1
kind: Service
metadata:
  name: sandgate
spec:
  type: LoadBalancer
  # Keeps the client's address, and keeps streams off nodes that have no replica.
  externalTrafficPolicy: Local
  selector: {app.kubernetes.io/name: sandgate}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: sandgate-admin
spec:
  selector: {app.kubernetes.io/name: sandgate}
  ports:
    - {name: admin, port: 9901, targetPort: admin}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sandgate
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: sandgate}
---
# Anyone may reach sandboxes. Only pods with the label below, in this namespace, may reach the admin
# API and the metrics: give it to the control plane and to Prometheus. A node's probes always pass.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sandgate
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: sandgate}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http}]
    - from:
        - podSelector:
            matchLabels: {sandgate-admin-client: "true"}
      ports: [{port: admin}, {port: probes}]
