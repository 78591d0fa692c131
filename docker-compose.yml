# Three nodes, on 127.0.0.1:8081 to 8083. See docs/docker.md.
name: kindred

x-node: &node
  image: kindred:local
  pull_policy: never
  read_only: true
  cap_drop: [ALL]

x-settings: &settings
  KINDRED_JOIN: n1.peers:7081,n2.peers:7081,n3.peers:7081
  KINDRED_BOOTSTRAP_EXPECT: "3"
  # No TLS and no tokens: the networks are private. examples/secured has both.
  KINDRED_INSECURE: "true"
  # Slow enough to see replicas lag. Set it to 0s for speed.
  KINDRED_LINK_DELAY: ${KINDRED_LINK_DELAY:-200ms}
  KINDRED_MODE: ${KINDRED_MODE:-classic}
  KINDRED_CONCURRENCY: ${KINDRED_CONCURRENCY:-}
  KINDRED_GROUP_COMMIT_RATE: ${KINDRED_GROUP_COMMIT_RATE:-1}

services:
  n1:
    <<: *node
    build:
      context: .
      target: server
      args: [GO_IMAGE, BASE_IMAGE, EMULATOR_BASE_IMAGE]
    environment:
      <<: *settings
      KINDRED_ADVERTISE: n1.peers:7081
    ports: ["${N1_ADDR:-127.0.0.1:8081}:8081"]
    volumes: ["n1:/data"]
    networks:
      clients1:
      peers:
        aliases: [n1.peers]

  n2:
    <<: *node
    environment:
      <<: *settings
      KINDRED_ADVERTISE: n2.peers:7081
    ports: ["${N2_ADDR:-127.0.0.1:8082}:8081"]
    volumes: ["n2:/data"]
    networks:
      clients2:
      peers:
        aliases: [n2.peers]

  n3:
    <<: *node
    environment:
      <<: *settings
      KINDRED_ADVERTISE: n3.peers:7081
    ports: ["${N3_ADDR:-127.0.0.1:8083}:8081"]
    volumes: ["n3:/data"]
    networks:
      clients3:
      peers:
        aliases: [n3.peers]

# Nodes share only the peers network, so taking one off it cuts its replication and nothing else.
networks:
  peers:
    internal: true
  clients1:
  clients2:
  clients3:

volumes:
  n1:
  n2:
  n3:
