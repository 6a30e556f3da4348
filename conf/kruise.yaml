# sandgate in place of OpenKruise's sandbox-gateway: see docs/migrate-kruise.md.
# Names and labels are that gateway's, so its Service goes on working.
apiVersion: v1
kind: ServiceAccount
metadata: {name: sandbox-gateway, namespace: sandbox-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sandbox-gateway}
rules:
  - {apiGroups: [agents.kruise.io], resources: [sandboxes], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: sandbox-gateway}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sandbox-gateway}
subjects:
  - {kind: ServiceAccount, name: sandbox-gateway, namespace: sandbox-system}
---
# Needed only with enable-jwt-auth.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: sandbox-gateway-oidc-ca-reader, namespace: sandbox-system}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [sandbox-gateway-oidc-ca]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sandbox-gateway-oidc-ca-reader, namespace: sandbox-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sandbox-gateway-oidc-ca-reader}
subjects:
  - {kind: ServiceAccount, name: sandbox-gateway, namespace: sandbox-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sandbox-gateway, namespace: sandbox-system}
spec:
  replicas: 2
  selector:
    matchLabels: &labels {app.kubernetes.io/name: sandbox-gateway, component: sandbox-manager}
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: sandbox-gateway
      # Above drain-delay and drain-timeout together.
      terminationGracePeriodSeconds: 330
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sandbox-gateway
          image: sandgate-kruise:0.1.0 # conf/Containerfile, with --build-arg PROFILE=kruise
          command: [sandgate]
          args:
            - serve
            - --profile=kruise
            - --drain-timeout=5m
            # Copy these three from envoy.yaml.
            - --enable-auth=false
            - --enable-jwt-auth=false
            - --enable-runtime-mtls=false
          env:
            - {name: HOME, value: /home/sandgate} # for the admin token
            # With enable-jwt-auth, also OIDC_DISCOVERY_URL.
            - {name: OIDC_CA_CONFIGMAP_NAMESPACE, value: sandbox-system}
            - {name: OIDC_CA_CONFIGMAP_NAME, value: sandbox-gateway-oidc-ca}
          ports:
            - {name: http, containerPort: 7788}
            - {name: system, containerPort: 7789}
            - {name: metrics, containerPort: 9902}
          livenessProbe:
            httpGet: {path: /healthz, port: system}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: system}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /home/sandgate}
            - {name: runtime-mtls, mountPath: /var/run/sandbox-gateway/runtime-mtls, readOnly: true}
      volumes:
        - name: home
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: runtime-mtls
          secret: {secretName: sandbox-gateway-runtime-mtls-client-cert, optional: true}
