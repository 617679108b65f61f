# global or zone. A cluster holds one release, since both read the same custom resources.
mode: zone

# Built from deploy/Dockerfile. It is also the image of the injected proxies.
image: ""
imagePullSecrets: []

zone:
  # A Secret whose key join has the output of: kdsctl token create zone NAME
  joinSecret: ""
  # Without a join string, the zone runs alone under this name.
  name: ""

# A Secret whose key url has a postgres:// URL. Without it, the store is on a volume, and there is one replica.
postgresSecret: ""
replicas: 1
storage:
  size: 1Gi
  className: ""

resources:
  requests: {cpu: 100m, memory: 256Mi}
# Further flags of kds-global run or kds-zone run.
extraArgs: []

ports:
  api: 5681
  kds: 5685
  xds: 5678
  webhook: 5443

# The global's Service for zones.
kdsService:
  type: LoadBalancer
  annotations: {}

ingress:
  enabled: false
  replicas: 2
  port: 10001
  serviceType: LoadBalancer
  serviceAnnotations: {}
  # Without a load balancer, set kuma.io/ingress-public-address here.
  podAnnotations: {}
  resources:
    requests: {cpu: 100m, memory: 128Mi}

egress:
  enabled: false
  replicas: 2
  port: 10002
  podAnnotations: {}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
