# A balancer, three replicas and Redis on one machine.
#
#   docker compose -f conf/compose.yaml up --build --wait
#   docker compose -f conf/compose.yaml exec a sandgate route set abc123 10.0.3.17
#   curl http://3000-abc123.sbx.localhost:8080/
name: sandgate

x-replica: &replica
  build:
    context: ..
    dockerfile: conf/Containerfile
  environment:
    SANDGATE_DOMAIN: ${DOMAIN:-sbx.localhost}
    SANDGATE_LISTEN: "*:8080+proxy"
    SANDGATE_PROBES: "*:9902"
    SANDGATE_REDIS: redis://redis
    # The balancer needs two failed checks, 2 s apart.
    SANDGATE_DRAIN_DELAY: 10s
    SANDGATE_DRAIN_TIMEOUT: 1h
  stop_grace_period: 61m
  healthcheck:
    # The image has no HTTP client but bash.
    test:
      - CMD
      - bash
      - -c
      - >-
        exec 3<>/dev/tcp/127.0.0.1/9902 &&
        printf 'GET /readyz HTTP/1.0\r\nHost: localhost\r\n\r\n' >&3 &&
        head -n 1 <&3 | grep -q ' 200 '
    interval: 5s
    timeout: 2s
  depends_on:
    redis: {condition: service_healthy}
  restart: unless-stopped
  read_only: true
  # For the generated admin token.
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits: {nofile: 16384}

services:
  balancer:
    image: haproxy:3.0
    ports: ["${PUBLISH:-127.0.0.1:8080}:8080"]
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    environment:
      A: 172.30.80.11
      B: 172.30.80.12
      C: 172.30.80.13
      BIND_HTTP: ":8080"
      BIND_HTTPS: ":8443"
      MAX_CONNECTIONS: "8000"
    depends_on:
      a: {condition: service_healthy}
      b: {condition: service_healthy}
      c: {condition: service_healthy}
    restart: unless-stopped
    ulimits: {nofile: 16384}
    networks: [front]

  # Their addresses are fixed, so that the balancer finds a replica that was made anew.
  a:
    <<: *replica
    networks: {front: {ipv4_address: 172.30.80.11}, store: {}}
  b:
    <<: *replica
    networks: {front: {ipv4_address: 172.30.80.12}, store: {}}
  c:
    <<: *replica
    networks: {front: {ipv4_address: 172.30.80.13}, store: {}}

  redis:
    image: redis:7
    command: [redis-server, --appendonly, "yes"]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
    restart: unless-stopped
    volumes: ["routes:/data"]
    networks: [store]

networks:
  # The replicas believe any PROXY header from here, so keep sandboxes off it.
  front:
    ipam:
      config: [{subnet: 172.30.80.0/24, ip_range: 172.30.80.128/25}]
  # Redis has no password: whoever joins this network can write routes.
  store:
    internal: true

volumes:
  routes:
