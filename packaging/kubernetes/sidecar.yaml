# A service called `shop` behind a Jettison sidecar. Replace the two images and the load balancers' range.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-jettison
data:
  jettison.toml: |
    listen = "0.0.0.0:8080"           # for the ingress: labels may only lower a level
    internal_listen = "0.0.0.0:8081"  # for your own services: labels stand
    probes = "0.0.0.0:9902"           # only /ready and /metrics
    upstream = "http://127.0.0.1:3000"
    proxies = ["10.0.0.0/16"]         # where the ingress controller runs

    [shutdown]
    grace = "5s"                      # for the pod to leave the Service's endpoints
    drain = "20s"

    [[routes]]
    path = "/checkout/{*rest}"
    criticality = "critical_plus"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9902"
    spec:
      terminationGracePeriodSeconds: 40
      # Jettison is an ordinary container. Kubernetes stops a native sidecar after the service, and this one
      # must drain before it.
      containers:
        - name: shop
          image: shop:latest # it listens on 127.0.0.1:3000, so that nothing passes the gate by
          resources:
            requests: { cpu: "1", memory: 512Mi }
          # Jettison answers health checks during overload, so a busy pod is not taken out of service.
          readinessProbe:
            httpGet: { path: /healthz, port: 8080 }
            timeoutSeconds: 3
          lifecycle:
            preStop:
              sleep: { seconds: 25 } # Jettison's grace and drain
        - name: jettison
          image: jettison:0.1.0
          args: [proxy, --config, /etc/jettison/jettison.toml]
          ports:
            - { name: http, containerPort: 8080 }
            - { name: internal, containerPort: 8081 }
            - { name: probes, containerPort: 9902 }
          readinessProbe:
            httpGet: { path: /ready, port: probes }
            periodSeconds: 2
          livenessProbe:
            tcpSocket: { port: probes } # /ready fails during a shutdown, on purpose
          resources:
            requests: { cpu: 250m, memory: 64Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            # A folder and no subPath, so that edits to the ConfigMap arrive and are reloaded.
            - { name: jettison, mountPath: /etc/jettison, readOnly: true }
      volumes:
        - name: jettison
          configMap: { name: shop-jettison }
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: { app: shop }
  ports:
    - { name: http, port: 80, targetPort: http }
    - { name: internal, port: 8081, targetPort: internal }
---
# Whoever reaches port 8081 is trusted, so only this namespace may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: shop
spec:
  podSelector:
    matchLabels: { app: shop }
  ingress:
    - ports: [{ port: 8080 }, { port: 9902 }]
    - ports: [{ port: 8081 }]
      from: [{ podSelector: {} }]
---
# Shedding keeps CPU flat however much is refused, so scale on demand. prometheus-adapter.yaml supplies it.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: shop
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: shop }
  minReplicas: 2
  maxReplicas: 20
  metrics:
    # To buy capacity only for protected work, name jettison_protected_demand_over_capacity here.
    - type: Pods
      pods:
        metric: { name: jettison_demand_over_capacity }
        target: { type: AverageValue, averageValue: 700m }
    # A pod that was never saturated has not measured its capacity. The rule that asks for more pods wins.
    - type: ContainerResource
      containerResource:
        name: cpu
        container: shop
        target: { type: Utilization, averageUtilization: 70 }
