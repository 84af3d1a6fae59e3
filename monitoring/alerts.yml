# docs/monitoring.md says what to do about each alert.
groups:
  - name: leaderboard
    rules:
      - alert: LeaderboardNodeDown
        expr: up{job="leaderboard"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} does not answer scrapes."}
      - alert: LeaderboardRequestsFailing
        expr: |
          sum by (job, instance) (rate(leaderboard_requests_total{status=~"5.."}[5m]))
            / sum by (job, instance) (rate(leaderboard_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} fails over 1% of its requests."}
      - alert: LeaderboardWritesSlow
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(leaderboard_commit_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Commits on {{ $labels.instance }} take over 250 ms."}
      - alert: LeaderboardViewLagging
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(leaderboard_view_lag_seconds_bucket[5m]))) > 1
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "Reads on {{ $labels.instance }} are over a second behind."}
      - alert: LeaderboardReadsStale
        expr: leaderboard_games_stale > 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} cannot vouch for its reads."}
      - alert: LeaderboardNoOwner
        expr: sum by (job) (leaderboard_games_owned) == 0 and sum by (job) (leaderboard_games_loaded) > 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No node takes writes."}
      - alert: LeaderboardMemoryLow
        expr: process_resident_memory_bytes / leaderboard_memory_limit_bytes > 0.8
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} uses over 80% of its memory limit."}
      - alert: LeaderboardMemoryFull
        expr: leaderboard_memory_full == 1
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} refuses writes that add data."}
      - alert: LeaderboardCheckpointOld
        expr: leaderboard_checkpoint_age_seconds > 3600
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} has a changed game with no checkpoint for an hour."}
      - alert: LeaderboardWalRetained
        expr: max by (job) (leaderboard_retained_wal_bytes) > 2 * 1024^3
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "A replication slot holds back over 2 GiB of WAL."}
      - alert: LeaderboardQueueBacklog
        expr: max by (job, kind) (leaderboard_queue_depth) > 1000
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: "Over 1,000 {{ $labels.kind }} jobs are waiting."}
      - alert: LeaderboardJobsFailed
        expr: max by (job, kind) (leaderboard_queue_failed) > 0
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "Some {{ $labels.kind }} jobs have run out of tries."}
