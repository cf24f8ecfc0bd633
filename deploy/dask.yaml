# Dask's settings for a cluster with TLS. Each machine or container has its own role's certificate in the one folder.
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      min-version: 1.3
      ca-file: /etc/regionmatch/tls/ca.crt
      scheduler: &certificate
        cert: /etc/regionmatch/tls/tls.crt
        key: /etc/regionmatch/tls/tls.key
      worker: *certificate
      client: *certificate
  admin:
    # Dask would keep the last thousand tasks of each connection in memory.
    low-level-log-length: 0
  dashboard:
    # The scheduler serves it on loopback only, so it is seen through a forwarded port.
    link: "http://localhost:{port}/status"
