# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an index goes stale after 26 hours, and a run mends that
    interval: 1m
    input_series:
      - series: regionmatch_last_success_timestamp_seconds{job="regionmatch", instance="a", command="index"}
        values: 3600x1700 102000x60
      - series: regionmatch_last_success_timestamp_seconds{job="regionmatch", instance="a", command="compact"}
        values: 60x1760
      - series: regionmatch_store_readable{job="regionmatch", instance="a"}
        values: 1x1760
    alert_rule_test:
      - {alertname: RegionmatchIndexStale, eval_time: 26h59m}
      - alertname: RegionmatchIndexStale
        eval_time: 28h
        exp_alerts:
          - exp_labels: {job: regionmatch, severity: warning}
            exp_annotations:
              summary: No index run has succeeded for 1d 3h 0m 0s.
              description: Check that the timer or CronJob still runs, and see the dashboard's Monitor page.
      - {alertname: RegionmatchIndexStale, eval_time: 29h}
      - {alertname: RegionmatchNeverIndexed, eval_time: 28h}

  - name: a first run gets 26 hours
    interval: 1m
    input_series:
      - series: regionmatch_last_success_timestamp_seconds{job="regionmatch", instance="a", command="index"}
        values: 0x1700
      - series: regionmatch_store_readable{job="regionmatch", instance="a"}
        values: 1x1700
    alert_rule_test:
      - {alertname: RegionmatchNeverIndexed, eval_time: 25h}
      - {alertname: RegionmatchIndexStale, eval_time: 27h}
      - alertname: RegionmatchNeverIndexed
        eval_time: 27h
        exp_alerts:
          - exp_labels: {job: regionmatch, severity: warning}
            exp_annotations: {summary: The store has no record of a successful index run.}

  - name: a store that has lost its records alerts as well, and one that cannot be read does not
    interval: 1m
    input_series:
      - series: regionmatch_store_readable{job="lost", instance="a"}
        values: 1x1700
      - series: regionmatch_store_readable{job="unreadable", instance="b"}
        values: 0x1700
    alert_rule_test:
      - alertname: RegionmatchNeverIndexed
        eval_time: 27h
        exp_alerts:
          - exp_labels: {job: lost, severity: warning}
            exp_annotations: {summary: The store has no record of a successful index run.}

  - name: damage alerts at once, until it is repaired
    interval: 1m
    input_series:
      - series: regionmatch_damaged_files{job="regionmatch", instance="a"}
        values: 0x10 2x10 0x10
    alert_rule_test:
      - {alertname: RegionmatchStoreDamaged, eval_time: 10m}
      - alertname: RegionmatchStoreDamaged
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: regionmatch, severity: critical}
            exp_annotations:
              summary: The last verify found damaged files in the store.
              description: Run `regionmatch verify --repair`, then `regionmatch index`.
      - {alertname: RegionmatchStoreDamaged, eval_time: 22m}

  - name: two replicas give one alert for a failed run, and a failed evaluation gives none
    interval: 1m
    input_series:
      - series: regionmatch_last_run_failed{job="regionmatch", instance="a", command="index"}
        values: 0x10 1x20 0x10
      - series: regionmatch_last_run_failed{job="regionmatch", instance="b", command="index"}
        values: 0x10 1x20 0x10
      - series: regionmatch_last_run_failed{job="regionmatch", instance="a", command="evaluate"}
        values: 1x40
    alert_rule_test:
      - {alertname: RegionmatchRunFailed, eval_time: 10m}
      - alertname: RegionmatchRunFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: regionmatch, command: index, severity: warning}
            exp_annotations:
              summary: The last index run failed or died.
              description: The dashboard's Monitor page gives the reason.
      - {alertname: RegionmatchRunFailed, eval_time: 35m}

  - name: a service in trouble
    interval: 1m
    input_series:
      - series: regionmatch_store_readable{job="regionmatch", instance="a"}
        values: 1x20 0x20
      - series: up{job="regionmatch", instance="b"}
        values: 1x20 0x20
      - series: regionmatch_queries_total{job="regionmatch", instance="a", kind="image", code="200"}
        values: 0+100x40
      - series: regionmatch_queries_total{job="regionmatch", instance="a", kind="image", code="422"}
        values: 0+50x40
      - series: regionmatch_queries_total{job="regionmatch", instance="a", kind="image", code="429"}
        values: 0x20 50+50x19
    alert_rule_test:
      - {alertname: RegionmatchStoreUnreadable, eval_time: 22m}
      - {alertname: RegionmatchDown, eval_time: 22m}
      - {alertname: RegionmatchQueriesRefused, eval_time: 22m}
      - alertname: RegionmatchStoreUnreadable
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: regionmatch, instance: a, severity: critical}
            exp_annotations:
              summary: The service cannot read the store's newest version.
              description: Check the store's mount or credentials, then run `regionmatch verify`.
      - alertname: RegionmatchDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: regionmatch, instance: b, severity: critical}
            exp_annotations: {summary: "Prometheus cannot scrape the service, so its other alerts are blind."}
      - alertname: RegionmatchQueriesRefused
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: regionmatch, severity: warning}
            exp_annotations: {summary: "Over 5% of queries are refused for load, or fail."}
