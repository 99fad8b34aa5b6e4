groups:
  - name: detente
    rules:
      - alert: RunStalled
        expr: time() - detente_last_update_timestamp_seconds > 1800
        labels: { severity: critical }
        annotations: { summary: "No update for 30 minutes. /health/ready says what the run is waiting for." }
      - alert: ActorsKeepStalling
        expr: increase(detente_stalls_total[1h]) > 2
        labels: { severity: warning }
        annotations: { summary: "The {{ $labels.role }} keeps hanging, or cluster.stall_seconds is too low for it." }
      - alert: DriverGone
        expr: up{job="detente"} == 0 and max_over_time(up{job="detente"}[30m]) == 1
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "The run has ended or died. The head node still costs money." }
      - alert: NoRolloutActor
        expr: detente_rollout_actors == 0
        for: 15m
        labels: { severity: critical }
        annotations: { summary: "No rollout actor has a node. EC2 may have no spot capacity." }
      - alert: ActorsKeepDying
        expr: increase(detente_restarts_total[15m]) > 16
        labels: { severity: warning }
        annotations: { summary: "The {{ $labels.role }} keeps being lost. logs/driver.jsonl has the causes." }
      - alert: SamplerAndLearnerDisagree
        expr: detente_ratio_error > 0.5
        for: 10m
        labels: { severity: critical }
        annotations: { summary: "Importance ratios are wrong before any update." }
      - alert: EntropyCollapsed
        expr: detente_entropy < 0.02 and detente_update > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The policy has stopped exploring. Raise algo.entropy, or lower algo.learning_rate." }
      - alert: CorruptSamples
        expr: increase(detente_errors_total{kind="corrupt_turn"}[15m]) > 0
        labels: { severity: warning }
        annotations: { summary: "Replay is dropping corrupt or non-finite samples." }
      - alert: NodeMemoryNearlyFull
        expr: ray_node_mem_used / ray_node_mem_total > 0.9
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Ray will soon kill actors on node {{ $labels.node }}." }
      - alert: NodeDiskNearlyFull
        expr: ray_node_disk_utilization_percentage > 90
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The disk of node {{ $labels.node }} is nearly full." }
