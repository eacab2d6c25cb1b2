rule_files: [../../monitoring/alerts.yml]
tests:
  - name: a healthy job raises nothing
    interval: 1m
    input_series:
      - { series: 'wasmill_ready{pipeline="p"}', values: 1x30 }
      - { series: 'wasmill_standbys_wanted{pipeline="p",instance="a"}', values: 1x30 }
      - { series: 'wasmill_standbys_wanted{pipeline="p",instance="b"}', values: 1x30 }
      - { series: 'wasmill_broker_up{pipeline="p"}', values: 1x30 }
      - { series: 'wasmill_generation{pipeline="p"}', values: 3x30 }
      - { series: 'wasmill_commit_age_seconds{pipeline="p"}', values: 0.1x30 }
      - { series: 'wasmill_lag_records{pipeline="p"}', values: 900000-20000x30 }
      - { series: 'wasmill_event_time_lag_seconds{pipeline="p"}', values: 2x30 }
      - { series: 'wasmill_records_total{pipeline="p",kind="step",name="s"}', values: 0+1000x30 }
      - { series: 'wasmill_late_records_total{pipeline="p",name="s"}', values: 0+1x30 }
      - { series: 'wasmill_failed_records_total{pipeline="p",name="s"}', values: 4x30 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 30m, exp_samples: [] }
  - name: a job with every ailment raises all but two
    interval: 1m
    input_series:
      - { series: 'wasmill_ready{pipeline="p"}', values: 0x30 }
      - { series: 'wasmill_standbys_wanted{pipeline="p",instance="a"}', values: 1x30 }
      - { series: 'wasmill_broker_up{pipeline="p"}', values: 0x30 }
      - { series: 'wasmill_generation{pipeline="p"}', values: 3+1x30 }
      - { series: 'wasmill_task_paused{pipeline="p",name="s"}', values: 1x30 }
      - { series: 'wasmill_tasks{pipeline="p",phase="stopped"}', values: 1x30 }
      - { series: 'wasmill_commit_age_seconds{pipeline="p"}', values: 0+60x30 }
      - { series: 'wasmill_lag_records{pipeline="p"}', values: 0+20000x30 }
      - { series: 'wasmill_event_time_lag_seconds{pipeline="p"}', values: 0+60x30 }
      - { series: 'wasmill_records_total{pipeline="p",kind="step",name="s"}', values: 0+1000x30 }
      - { series: 'wasmill_late_records_total{pipeline="p",name="s"}', values: 0+20x30 }
      - { series: 'wasmill_failed_records_total{pipeline="p",name="s"}', values: 0+1x30 }
    promql_expr_test:
      - { expr: 'count(ALERTS{alertstate="firing"})', eval_time: 30m, exp_samples: [{ labels: "{}", value: 11 }] }
  - name: a job that is gone, beside one that stands still, raises those two
    interval: 1m
    input_series:
      - { series: 'wasmill_ready{pipeline="gone"}', values: 1x5 }
      - { series: 'wasmill_ready{pipeline="p"}', values: 1x30 }
      - { series: 'wasmill_lag_records{pipeline="p"}', values: 7x30 }
      - { series: 'wasmill_records_total{pipeline="p",kind="source",name="s"}', values: 50x30 }
    promql_expr_test:
      - expr: 'count by (alertname, pipeline) (ALERTS{alertstate="firing"})'
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="WasmillDown",pipeline="gone"}', value: 1 }
          - { labels: '{alertname="WasmillStandingStill",pipeline="p"}', value: 1 }
