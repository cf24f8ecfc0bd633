# Alerts on the metrics of `regionmatch serve`. The replicas of one store share a scrape job, and give one alert.
groups:
  - name: regionmatch
    rules:
      # 26 hours suits a nightly run.
      - alert: RegionmatchIndexStale
        expr: time() - (max by (job) (regionmatch_last_success_timestamp_seconds{command="index"}) > 0) > 26 * 3600
        labels:
          severity: warning
        annotations:
          summary: No index run has succeeded for {{ $value | humanizeDuration }}.
          description: Check that the timer or CronJob still runs, and see the dashboard's Monitor page.

      - alert: RegionmatchNeverIndexed
        expr: >
          max by (job) (regionmatch_store_readable) == 1
          unless max by (job) (regionmatch_last_success_timestamp_seconds{command="index"}) > 0
        for: 26h
        labels:
          severity: warning
        annotations:
          summary: The store has no record of a successful index run.

      - alert: RegionmatchRunFailed
        expr: max by (job, command) (regionmatch_last_run_failed{command=~"index|compact|verify"}) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The last {{ $labels.command }} run failed or died.
          description: The dashboard's Monitor page gives the reason.

      - alert: RegionmatchStoreDamaged
        expr: max by (job) (regionmatch_damaged_files) > 0
        labels:
          severity: critical
        annotations:
          summary: The last verify found damaged files in the store.
          description: Run `regionmatch verify --repair`, then `regionmatch index`.

      - alert: RegionmatchStoreUnreadable
        expr: regionmatch_store_readable == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The service cannot read the store's newest version.
          description: Check the store's mount or credentials, then run `regionmatch verify`.

      - alert: RegionmatchQueriesRefused
        expr: >
          sum by (job) (rate(regionmatch_queries_total{code=~"429|5.."}[5m]))
          / sum by (job) (rate(regionmatch_queries_total[5m])) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Over 5% of queries are refused for load, or fail.

      - alert: RegionmatchDown
        expr: up{job="regionmatch"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Prometheus cannot scrape the service, so its other alerts are blind.
