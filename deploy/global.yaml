# kds-global run --config global.yaml
# Each key is a flag of `kds-global run`.
data-dir: /var/lib/kds/global
log-format: json

# Zones need a token here, and the port has TLS.
kds-addr: 0.0.0.0:5685
# The name that zones dial, which goes into their join strings.
advertise-host: kds-global.example.com

# Other machines need https and a user token once this is not loopback.
api-addr: 127.0.0.1:5681
