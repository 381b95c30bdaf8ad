# docs/kubernetes.md explains these.
image:
  # Where you pushed the result of `make image`.
  repository: ""
  # The default is the chart's version.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# For a pod that has no annotation bailiff.policy: one of `policies`, or a shipped one.
defaultPolicy: container

# Policies by name. Each is a map, or text as from --set-file. A pod may ask for any of them.
policies: {}
#  web:
#    version: 1
#    extends: container
#    network: {allow: ["db:5432"], listen: [8080]}

# If this is a list, a pod may ask only for these, and for the default.
choices: null

# Further keys of agent.yaml, such as exporters and retain_size.
settings: {}
# A Secret whose files go in each node's /etc/bailiff, such as an exporter's key and headers.
secretName: ""

metrics:
  # On each node's own address, for Prometheus and for the readiness probe.
  port: 9477

containerd:
  config: /etc/containerd/config.toml

# How many seconds a node waits for the DaemonSet's next pod before it takes bailiff away.
removeAfter: 300

# The nodes that get bailiff. Pods of the RuntimeClass are scheduled only there.
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
priorityClassName: system-node-critical
# The pod only installs. The agent runs on the node, outside these.
resources:
  requests: {cpu: 5m, memory: 32Mi}
