# kdsctl proxy run -f DATAPLANE --config proxy.yaml
# Each key is a flag of `kdsctl proxy run`.
envoy: /usr/local/bin/envoy
log-format: json

# The zone's API. From another machine it takes https and the two settings below.
api: http://127.0.0.1:5681
# From `kdsctl ca` on the zone.
# ca-file: /etc/kds/zone-ca.pem
# From `kdsctl token create user NAME --role writer --meshes MESH --types Dataplane --valid-for 1y` on the zone.
# token: TOKEN
