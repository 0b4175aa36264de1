# Apply it, and then give the workers the join string:
#   kubectl exec mr-master-0 -- cat /state/mr/join | kubectl create secret generic mr-join --from-file=join=/dev/stdin
apiVersion: v1
kind: Service
metadata:
  name: mr-master
spec:
  selector: {app: mr-master}
  ports:
    - {name: grpc, port: 7070}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: mr-master
spec:
  serviceName: mr-master
  replicas: 1
  selector:
    matchLabels: {app: mr-master}
  template:
    metadata:
      labels: {app: mr-master}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: master
          image: mr:0.1.0
          args: [master, --state, /state/mr, --listen, "0.0.0.0:7070", --advertise, mr-master]
          ports:
            - {containerPort: 7070}
          readinessProbe:
            tcpSocket: {port: 7070}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: state, mountPath: /state}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mr-worker
spec:
  replicas: 3
  selector:
    matchLabels: {app: mr-worker}
  template:
    metadata:
      labels: {app: mr-worker}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 900
      securityContext: {runAsNonRoot: true, fsGroup: 10001}
      containers:
        - name: worker
          image: mr:0.1.0
          args: [worker, --master, "@/join/join", --listen, "0.0.0.0:7072", --advertise, "$(POD_IP)", --scratch, /scratch, --slots, "4"]
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {containerPort: 7072}
          resources:
            requests: {cpu: "4", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: join, mountPath: /join, readOnly: true}
            - {name: scratch, mountPath: /scratch}
      volumes:
        - name: join
          secret: {secretName: mr-join}
        - name: scratch
          emptyDir: {}
