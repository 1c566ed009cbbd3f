# Cases for `promtool test rules`.
rule_files: [../manifests/chart/files/alerts.yaml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      # A dip of five points, then of thirty. For a while a second replica reports too.
      - {series: 'cvk_guard_devices{pod="a",zone="z",outcome="completes"}', values: 100x12 95x12 70x24 100x12}
      - {series: 'cvk_guard_devices{pod="a",zone="z",outcome="blocked"}', values: 0x12 5x12 30x24 0x12}
      - {series: 'cvk_guard_devices{pod="b",zone="z",outcome="completes"}', values: 100x6 stale}
    alert_rule_test:
      - {alertname: CvkGuardReadinessFell, eval_time: 2h}
      - {alertname: CvkGuardReadinessFell, eval_time: 2h20m}
      - alertname: CvkGuardReadinessFell
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The share of devices that can be drained is over ten points below its best of the last day. `cvk-guard forecast --workloads Drain` says why.
      - {alertname: CvkGuardReadinessFell, eval_time: 5h}
  - interval: 1m
    input_series:
      - {series: 'cvk_guard_reviews_total{allowed="false"}', values: 0+2x30 62+20x15 362x30}
      - {series: 'cvk_guard_reviews_total{allowed="true"}', values: 0+900x75}
    alert_rule_test:
      - {alertname: CvkGuardRefusalBurst, eval_time: 30m}
      - alertname: CvkGuardRefusalBurst
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 50 writes were refused in ten minutes. An operator may be retrying. See `cvk-guard audit list --outcome refused`.
      - {alertname: CvkGuardRefusalBurst, eval_time: 70m}
  - interval: 1m
    input_series:
      # The clock starts at zero. They end in an hour, in a day, and in a month.
      - {series: 'cvk_guard_exception_expiry_seconds{exception="ended"}', values: 3600x130}
      - {series: 'cvk_guard_exception_expiry_seconds{exception="soon"}', values: 86400x130}
      - {series: 'cvk_guard_exception_expiry_seconds{exception="later"}', values: 2592000x130}
    alert_rule_test:
      - alertname: CvkGuardExceptionExpiring
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: warning, exception: soon}
            exp_annotations:
              summary: The exception soon ends within a week. What it covers is then refused.
