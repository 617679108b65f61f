# A global and the zone east on one machine. In this folder:
#   docker compose up --detach --wait global
#   export EAST_JOIN="$(docker compose exec -T global kdsctl token create zone east)"
#   docker compose up --detach --wait east
#   docker compose exec global kdsctl zone list
name: kds

x-control-plane: &control-plane
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  healthcheck:
    test: [CMD, kdsctl, zone, list]
    interval: 5s

services:
  global:
    <<: *control-plane
    command: [kds-global, run, --data-dir=/var/lib/kds, "--api-addr=:5681", "--kds-addr=:5685", --advertise-host=global]
    # From outside its container, the API takes https and a token.
    ports: ["127.0.0.1:5681:5681", "127.0.0.1:5685:5685"]
    volumes: ["global:/var/lib/kds"]

  east:
    <<: *control-plane
    command: [kds-zone, run, --data-dir=/var/lib/kds, "--api-addr=:5681", "--xds-addr=:5678", --advertise-host=east]
    environment:
      KDS_JOIN: ${EAST_JOIN:-}
    ports: ["127.0.0.1:6681:5681", "127.0.0.1:5678:5678"]
    volumes: ["east:/var/lib/kds"]
    depends_on: [global]

volumes:
  global:
  east:
