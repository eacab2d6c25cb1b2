# Prometheus alert rules. The thresholds suit a job that should be seconds behind its input.
groups:
  - name: wasmill
    rules:
      - alert: WasmillDown
        expr: max by (pipeline) (max_over_time(wasmill_ready[1d])) unless max by (pipeline) (wasmill_ready)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No host of {{ $labels.pipeline }} answers any longer"
          description: "Check the hosts, and the token in the scrape config."
      - alert: WasmillTaskPaused
        expr: sum by (pipeline, name) (wasmill_task_paused) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} is paused on a record that {{ $labels.name }} fails on"
          description: "The console shows its place and the cause. Deploy a fix, or run `wasmill skip`."
      - alert: WasmillTaskStopped
        expr: sum by (pipeline) (wasmill_tasks{phase="stopped"}) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} needs records that a broker has lost or damaged"
          description: "`wasmill status` gives the offsets and the remedy."
      - alert: WasmillNotCommitting
        expr: max by (pipeline, instance) (wasmill_commit_age_seconds) > 60
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} has stopped committing on {{ $labels.instance }}"
          description: "`wasmill status` gives the cause."
      - alert: WasmillBrokerUnreachable
        expr: wasmill_broker_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} cannot reach Kafka from {{ $labels.instance }}"
          description: "The host goes on from its last commit once Kafka answers."
      - alert: WasmillNotReady
        expr: wasmill_ready == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} has long been restoring or rebalancing on {{ $labels.instance }}"
          description: "See whether wasmill_restore_progress_ratio moves. Standbys spare a restore."
      - alert: WasmillFallingBehind
        expr: >-
          sum by (pipeline) (wasmill_lag_records) > 10000
          and sum by (pipeline) (wasmill_lag_records) > sum by (pipeline) (wasmill_lag_records offset 5m)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The lag of {{ $labels.pipeline }} keeps growing"
          description: "See which step takes the CPU, or add hosts."
      - alert: WasmillStandingStill
        expr: >-
          sum by (pipeline) (min_over_time(wasmill_lag_records[5m])) > 0
          and sum by (pipeline) (rate(wasmill_records_total[5m])) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} has input, and takes none of it"
          description: "Its log says if it waits for the schema registry."
      - alert: WasmillEventTimeBehind
        expr: max by (pipeline) (wasmill_event_time_lag_seconds) > 900
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Windows of {{ $labels.pipeline }} close over 15 minutes late"
          description: "The console shows what holds the clock back."
      - alert: WasmillRecordsFailing
        expr: sum by (pipeline, name) (increase(wasmill_failed_records_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} of {{ $labels.pipeline }} is passing over records"
          description: "The console shows the causes."
      - alert: WasmillRecordsLate
        expr: >-
          sum by (pipeline, name) (rate(wasmill_late_records_total[10m]))
          > 0.01 * sum by (pipeline, name) (rate(wasmill_records_total{kind="step"}[10m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 1% of the records are late for {{ $labels.name }} of {{ $labels.pipeline }}"
          description: "`wasmill status` names the grace that would keep them."
      - alert: WasmillStandbysMissing
        expr: count by (pipeline) (wasmill_standbys_wanted) <= max by (pipeline) (wasmill_standbys_wanted)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} has too few hosts for its standbys"
          description: "Another failure may need a full restore. Bring the missing host back."
      - alert: WasmillRebalancingOften
        expr: max by (pipeline) (changes(wasmill_generation[30m])) > 10
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} keeps rebalancing"
          description: "Look for a host that restarts or loses its session."
