# One ctxbox for one workspace. For another workspace, apply this in another namespace; never add replicas.
# Set the image, fill the `workspace` claim with the project, and create the token first:
#
#   kubectl create secret generic ctxbox --from-literal=token="$(openssl rand -hex 32)"
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ctxbox
spec:
  serviceName: ctxbox
  replicas: 1
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: ctxbox
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Above --drain-timeout and the few seconds that ending the jobs may take.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each start opens the private data folder to the group.
        fsGroupChangePolicy: OnRootMismatch
        # This gives the landlock tier on any node. For the namespaces tier, copy profiles/docker-seccomp.json to
        # /var/lib/kubelet/seccomp/ctxbox.json on each node, and use:
        #   seccompProfile: {type: Localhost, localhostProfile: ctxbox.json}
        #   appArmorProfile: {type: Unconfined}   # on Ubuntu 24.04: {type: Localhost, localhostProfile: ctxbox}
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: ctxbox
          image: registry.example.com/ctxbox:0.1.0
          args:
            - serve
            - --http=0.0.0.0:8080
            - --token-file=/run/secrets/ctxbox/token
            - --http-host=ctxbox
            - --http-host=ctxbox.$(NAMESPACE)
            - --http-host=ctxbox.$(NAMESPACE).svc
            - --http-host=ctxbox.$(NAMESPACE).svc.cluster.local
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            # Keeps the fetch tool and code away from the cluster's own addresses.
            - name: CTX_FETCH_STRICT
              value: "1"
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 6Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: workspace, mountPath: /workspace}
            - {name: data, mountPath: /data}
            - {name: token, mountPath: /run/secrets/ctxbox, readOnly: true}
      volumes:
        - name: token
          secret:
            secretName: ctxbox
            defaultMode: 288 # 0440
  volumeClaimTemplates:
    - metadata:
        name: workspace
      spec: &claim
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
    - metadata:
        name: data
      spec: *claim
---
apiVersion: v1
kind: Service
metadata:
  name: ctxbox
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: ctxbox
  ports:
    - {name: http, port: 8080, targetPort: http}
---
# Only pods with this label may connect. The server itself reaches nothing: add egress rules for the fetch tool.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ctxbox
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: ctxbox
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              ctxbox-client: "true"
      ports:
        - port: http
