# kds-zone run --config zone.yaml
# Each key is a flag of `kds-zone run`.
data-dir: /var/lib/kds/zone
log-format: json

# From `kdsctl token create zone NAME` on the global. It also names the zone.
join-file: /etc/kds/zone.join

api-addr: 127.0.0.1:5681
# Proxies need TLS and a token here. For those on other machines, use 0.0.0.0 and set advertise-host.
xds-addr: 127.0.0.1:5678
