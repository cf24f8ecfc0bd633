# A scheduler, workers, a scheduled run and the service on one machine. docs/operations.md has the steps.
name: regionmatch

x-container: &container
  image: regionmatch
  pull_policy: never
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  logging: {driver: local}

# Those without a value are passed on if they are set, for a store or a source on S3.
x-environment: &environment
  REGIONMATCH_STORE: ${STORE:-/store}
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_REGION:
  AWS_ENDPOINT_URL:

x-images: &images
  type: bind
  source: ${IMAGES:?set IMAGES to the folder of images}
  target: /images
  read_only: true
  bind: {create_host_path: false}

x-tls: &tls
  type: bind
  target: /etc/regionmatch/tls
  read_only: true
  bind: {create_host_path: false}

services:
  scheduler:
    <<: *container
    command: dask scheduler --host 0.0.0.0 --port 8786 --protocol tls --no-dashboard --dashboard-address 127.0.0.1:8787
    networks: [cluster]
    volumes:
      - {<<: *tls, source: "${TLS:-./tls}/scheduler"}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8787/health')"]
      interval: 10s

  worker:
    <<: *container
    command: >-
      dask worker tls://scheduler:8786 --nthreads ${THREADS:-2} --memory-limit ${WORKER_MEMORY:-4GiB}
      --no-nanny --death-timeout 60 --no-dashboard --dashboard-address 127.0.0.1:0
    deploy:
      replicas: ${WORKERS:-2}
    depends_on:
      scheduler: {condition: service_healthy}
    environment: *environment
    networks: [cluster]
    volumes:
      - {<<: *tls, source: "${TLS:-./tls}/worker"}
      - *images
      - store:/store
      - cache:/cache

  index:
    <<: *container
    command: [every, "${INDEX_EVERY:-86400}", regionmatch, index, "${SOURCE:-/images}", --scheduler, "tls://scheduler:8786"]
    depends_on: [worker]
    environment: *environment
    networks: [cluster]
    volumes:
      - {<<: *tls, source: "${TLS:-./tls}/client"}
      - *images
      - store:/store
      - cache:/cache

  # It faces users, so it has no certificate, no way to the cluster, and no cache in common with what writes the store.
  service:
    <<: *container
    command: [regionmatch, serve, --host, 0.0.0.0, --port, "8000", --allowed-host, "${SERVICE_HOST:-localhost}"]
    environment:
      <<: *environment
      REGIONMATCH_TOKEN: ${REGIONMATCH_TOKEN:?set REGIONMATCH_TOKEN to a secret, such as openssl rand -hex 32 prints}
    ports: ["${SERVICE_ADDRESS:-127.0.0.1:8000}:8000"]
    volumes:
      - *images
      - store:/store:ro
      - service-cache:/cache
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://localhost:8000/healthz')"]
      start_period: 5m

networks:
  cluster:

volumes:
  store:
  cache:
  service-cache:
