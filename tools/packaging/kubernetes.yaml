# Transom on every Arm node of a cluster, for Kubernetes 1.30 or later. See docs/fleet.md.
# Fill in the ConfigMap and the DaemonSet's image, and `kubectl apply -f` this file.
apiVersion: v1
kind: Namespace
metadata:
  name: transom
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: transom
  namespace: transom
data:
  # See transom.conf(5). Translations are pulled only from these registries.
  transom.conf: |
    #registry = registry.example/team
  # The arguments of one `transomctl pull` on each line. Nodes read this again every ten minutes.
  images: |
    #registry.example/team/app:1
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: transom
  namespace: transom
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: transom
rules:
  # To label its node. The policy below narrows this.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
  # To tell being removed from being replaced.
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [transom]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: transom
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: transom
subjects:
  - kind: ServiceAccount
    name: transom
    namespace: transom
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: transom
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes]
  matchConditions:
    - name: is-transom
      expression: request.userInfo.username == 'system:serviceaccount:transom:transom'
  validations:
    - expression: object.metadata.name in request.userInfo.extra['authentication.kubernetes.io/node-name']
      message: Transom may change only its own node
    - expression: >-
        object.spec == oldObject.spec &&
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        [object, oldObject].all(node, node.metadata.labels.all(key, key == 'transom/ready' ||
          object.metadata.labels[?key] == oldObject.metadata.labels[?key]))
      message: Transom may change only its own label
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: transom
spec:
  policyName: transom
  validationActions: [Deny]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: transom
  namespace: transom
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: transom
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: transom
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
        prometheus.io/path: /metrics.txt
    spec:
      serviceAccountName: transom
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: arm64
      tolerations:
        - operator: Exists
      # The broker finds containers by their processes, and the rule goes into the host's binfmt_misc.
      hostPID: true
      terminationGracePeriodSeconds: 60
      containers:
        - name: transom
          image: registry.example/transom:0.1.0
          args: [serve]
          securityContext:
            privileged: true
          ports:
            - name: metrics
              containerPort: 9464
          readinessProbe:
            exec:
              command: [test, -e, /run/transom/ready]
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
          volumeMounts:
            - name: cache
              mountPath: /var/cache/transom
            - name: settings
              mountPath: /etc/transom
              readOnly: true
            - name: credentials
              mountPath: /var/run/secrets/transom
              readOnly: true
      volumes:
        - name: cache
          hostPath:
            path: /var/cache/transom
            type: DirectoryOrCreate
        - name: settings
          configMap:
            name: transom
        # For a private registry: kubectl -n transom create secret docker-registry transom-registry ...
        - name: credentials
          secret:
            secretName: transom-registry
            optional: true
            defaultMode: 0400
