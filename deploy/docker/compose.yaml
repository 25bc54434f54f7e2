# docker compose up --build --detach --scale worker=3
name: sbx

x-common: &common
  image: sbx:local
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges=true]

services:
  # Runs no jobs, so it keeps all of Docker's confinement.
  server:
    <<: *common
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    # Tokens name both hosts: the first for workers, the second for this machine.
    # For other machines, advertise its name too, and publish 7420 and 7421.
    command: [sbx, serve, --listen, ":7420", --no-link, --slots, "0", --advertise, server, --advertise, localhost]
    ports: ["127.0.0.1:7420:7420"]
    volumes: [data:/var/lib/sbx]
    restart: unless-stopped
    stop_grace_period: 30s
    healthcheck:
      # Any answer will do: every route needs a token. A bare connection would be logged.
      test: [CMD, curl, --silent, --show-error, --insecure, --output, /dev/null, "https://localhost:7420/v1"]
      interval: 10s
      start_period: 1m

  # Issues the workers' token, once. They get it without the server's data.
  token:
    <<: *common
    command:
      - sh
      - -ec
      - |
        cd /var/lib/sbx-join
        test -s token && exit
        sbx token worker compose >new
        mv new token
    network_mode: none
    volumes: [data:/var/lib/sbx, join:/var/lib/sbx-join]
    depends_on:
      server: {condition: service_healthy}

  # An ordinary user with no capabilities: sandboxes are made in user namespaces.
  # Docker mounts cgroups read-only, so the limits of jobs are polled.
  worker:
    <<: *common
    command:
      - sh
      - -ec
      - |
        SBX_JOIN=$$(cat /var/lib/sbx-join/token) exec sbx worker --slots 2
    security_opt:
      - no-new-privileges=true
      # Docker's filter refuses new namespaces and mounts. Jobs get the filter of sbx.
      - seccomp=unconfined
      # Docker's profile refuses mounts. On Ubuntu 24.04 and later, load
      # ../apparmor/sbx on the host and set APPARMOR_PROFILE=sbx.
      - apparmor=${APPARMOR_PROFILE:-unconfined}
      # The kernel mounts a new /proc only where no part of the old one is covered.
      - systempaths=unconfined
    # Jobs may set aside nine tenths of this.
    mem_limit: 2g
    # Each worker has an anonymous volume for scratch space.
    volumes: [/var/lib/sbx, join:/var/lib/sbx-join:ro]
    restart: unless-stopped
    # Running jobs may finish. No second SIGTERM follows: the rest are killed with
    # the worker, and run again as those of any lost worker do.
    stop_grace_period: 5m
    depends_on:
      token: {condition: service_completed_successfully}

volumes:
  data:
  join:
