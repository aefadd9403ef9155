# Three replicas behind HAProxy, on 127.0.0.1:8080; see docs/replicas.md.
#
#   docker load -i trit-0.2.0-oci.tar
#   TRIT_API_KEY=choose-a-long-one docker compose -f deploy/compose.yaml up

name: trit

x-replica: &replica
  image: ${TRIT_IMAGE:-trit:0.2.0}
  pull_policy: ${TRIT_PULL_POLICY:-never} # A public registry's "trit" is not this one.
  command: [serve, "${TRIT_MODEL:-bonsai2-2b}", --host, 0.0.0.0, --allow-host, "${TRIT_HOST_NAME:-localhost}"]
  environment:
    TRIT_API_KEY: ${TRIT_API_KEY:?choose a key, and set TRIT_API_KEY}
  volumes: [models:/data] # The replicas share it, so the model is downloaded once.
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 90s # A replica that is stopped first finishes its replies.

x-started: &started
  condition: service_started
  restart: true # HAProxy looks the replicas' addresses up only when it starts.

services:
  replica1: *replica
  replica2: *replica
  replica3: *replica

  router:
    image: haproxy:2.8
    environment:
      TRIT_LISTEN: 0.0.0.0:8080
      TRIT_REPLICA_1: replica1:8080
      TRIT_REPLICA_2: replica2:8080
      TRIT_REPLICA_3: replica3:8080
    volumes: [./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro]
    ports: ["${TRIT_LISTEN:-127.0.0.1:8080}:8080"]
    depends_on: {replica1: *started, replica2: *started, replica3: *started}
    restart: unless-stopped
    stop_grace_period: 90s

volumes:
  models:
