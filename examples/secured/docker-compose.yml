# Three nodes with TLS and tokens, on 127.0.0.1:8081 to 8083. See docs/security.md.
name: kindred-secured

x-node: &node
  image: kindred:local
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped
  # The keys and the data are private to their owner, so the nodes run as that user.
  user: ${OWNER:?set OWNER to the user and group IDs that own ./certs and ./data, as in 1000:1000}

x-settings: &settings
  KINDRED_JOIN: n1:7081,n2:7081,n3:7081
  KINDRED_BOOTSTRAP_EXPECT: "3"
  # Or firestore, for strong queries and no limits on entity groups.
  KINDRED_MODE: classic
  KINDRED_CERTS_DIR: /certs
  # For the health check.
  KINDRED_CA: /certs/ca.crt

services:
  n1:
    <<: *node
    build:
      context: ../..
      target: server
      args: [GO_IMAGE, BASE_IMAGE, EMULATOR_BASE_IMAGE]
    environment:
      <<: *settings
      KINDRED_ADVERTISE: n1:7081
    ports: ["${N1_ADDR:-127.0.0.1:8081}:8081"]
    volumes: ["./data/n1:/data", "./certs/n1:/certs:ro"]

  n2:
    <<: *node
    environment:
      <<: *settings
      KINDRED_ADVERTISE: n2:7081
    ports: ["${N2_ADDR:-127.0.0.1:8082}:8081"]
    volumes: ["./data/n2:/data", "./certs/n2:/certs:ro"]

  n3:
    <<: *node
    environment:
      <<: *settings
      KINDRED_ADVERTISE: n3:7081
    ports: ["${N3_ADDR:-127.0.0.1:8083}:8081"]
    volumes: ["./data/n3:/data", "./certs/n3:/certs:ro"]
