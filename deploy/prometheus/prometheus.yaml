# prometheus --config.file prometheus.yaml
# Each process has its own CA and tokens, so each gets a job. The name must start with kds-. On each, run:
#   kdsctl token create user prometheus --role read-only --valid-for 1y > NAME.token
#   kdsctl ca > NAME-ca.pem
# With --tls-cert-file, take that certificate's CA instead. On loopback, plain http needs neither file.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yaml]

scrape_configs:
  - job_name: kds-global
    scheme: https
    authorization: {credentials_file: global.token}
    tls_config: {ca_file: global-ca.pem}
    static_configs:
      - targets: [kds-global.example.com:5681]

  - job_name: kds-zone-east
    scheme: https
    authorization: {credentials_file: east.token}
    tls_config: {ca_file: east-ca.pem}
    static_configs:
      - targets: [kds-east.example.com:5681]

  # The port that a MeshMetric opens on each sidecar. For an admin port, set metrics_path: /stats/prometheus.
  - job_name: envoy
    static_configs:
      - targets: [web-1.example.com:5670]
