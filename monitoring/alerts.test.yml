# promtool test rules monitoring/alerts.test.yml
# Each alert must wait out its time, then fire for what is sick and not for what is well.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="leaderboard", instance="sick"}', values: 0x40}
      - {series: 'up{job="leaderboard", instance="well"}', values: 1x40}
    alert_rule_test:
      - {alertname: LeaderboardNodeDown, eval_time: 1m}
      - alertname: LeaderboardNodeDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: page, job: leaderboard, instance: sick}
            exp_annotations: {summary: "sick does not answer scrapes."}
  - interval: 1m
    input_series:
      - {series: 'leaderboard_requests_total{job="leaderboard", instance="sick", status="200"}', values: 0+980x40}
      - {series: 'leaderboard_requests_total{job="leaderboard", instance="sick", status="503"}', values: 0+20x40}
      - {series: 'leaderboard_requests_total{job="leaderboard", instance="well", status="200"}', values: 0+900x40}
      - {series: 'leaderboard_requests_total{job="leaderboard", instance="well", status="404"}', values: 0+95x40}
      - {series: 'leaderboard_requests_total{job="leaderboard", instance="well", status="503"}', values: 0+5x40}
    alert_rule_test:
      - {alertname: LeaderboardRequestsFailing, eval_time: 4m}
      - alertname: LeaderboardRequestsFailing
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: page, job: leaderboard, instance: sick}
            exp_annotations: {summary: "sick fails over 1% of its requests."}
  - interval: 1m
    input_series:
      - {series: 'leaderboard_commit_duration_seconds_bucket{job="leaderboard", instance="sick", le="0.25"}', values: 0+90x40}
      - {series: 'leaderboard_commit_duration_seconds_bucket{job="leaderboard", instance="sick", le="0.5"}', values: 0+100x40}
      - {series: 'leaderboard_commit_duration_seconds_bucket{job="leaderboard", instance="sick", le="+Inf"}', values: 0+100x40}
      - {series: 'leaderboard_commit_duration_seconds_bucket{job="leaderboard", instance="well", le="0.25"}', values: 0+100x40}
      - {series: 'leaderboard_commit_duration_seconds_bucket{job="leaderboard", instance="well", le="0.5"}', values: 0+100x40}
      - {series: 'leaderboard_commit_duration_seconds_bucket{job="leaderboard", instance="well", le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - {alertname: LeaderboardWritesSlow, eval_time: 9m}
      - alertname: LeaderboardWritesSlow
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: ticket, job: leaderboard, instance: sick}
            exp_annotations: {summary: "Commits on sick take over 250 ms."}
  - interval: 1m
    input_series:
      - {series: 'leaderboard_view_lag_seconds_bucket{job="leaderboard", instance="sick", le="1.0"}', values: 0+90x40}
      - {series: 'leaderboard_view_lag_seconds_bucket{job="leaderboard", instance="sick", le="2.5"}', values: 0+100x40}
      - {series: 'leaderboard_view_lag_seconds_bucket{job="leaderboard", instance="sick", le="+Inf"}', values: 0+100x40}
      - {series: 'leaderboard_view_lag_seconds_bucket{job="leaderboard", instance="well", le="1.0"}', values: 0+100x40}
      - {series: 'leaderboard_view_lag_seconds_bucket{job="leaderboard", instance="well", le="2.5"}', values: 0+100x40}
      - {series: 'leaderboard_view_lag_seconds_bucket{job="leaderboard", instance="well", le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - {alertname: LeaderboardViewLagging, eval_time: 4m}
      - alertname: LeaderboardViewLagging
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: ticket, job: leaderboard, instance: sick}
            exp_annotations: {summary: "Reads on sick are over a second behind."}
  - interval: 1m
    input_series:
      - {series: 'leaderboard_games_stale{job="leaderboard", instance="sick"}', values: 1x40}
      - {series: 'leaderboard_games_stale{job="leaderboard", instance="well"}', values: 0x40}
    alert_rule_test:
      - {alertname: LeaderboardReadsStale, eval_time: 1m}
      - alertname: LeaderboardReadsStale
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: page, job: leaderboard, instance: sick}
            exp_annotations: {summary: "sick cannot vouch for its reads."}
  - interval: 1m
    input_series:
      - {series: 'leaderboard_games_owned{job="sick", instance="a"}', values: 0x40}
      - {series: 'leaderboard_games_loaded{job="sick", instance="a"}', values: 1x40}
      - {series: 'leaderboard_games_owned{job="well", instance="a"}', values: 0x40}
      - {series: 'leaderboard_games_loaded{job="well", instance="a"}', values: 1x40}
      - {series: 'leaderboard_games_owned{job="well", instance="b"}', values: 1x40}
      - {series: 'leaderboard_games_loaded{job="well", instance="b"}', values: 1x40}
    alert_rule_test:
      - {alertname: LeaderboardNoOwner, eval_time: 1m}
      - alertname: LeaderboardNoOwner
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: page, job: sick}
            exp_annotations: {summary: "No node takes writes."}
  - interval: 1m
    input_series:
      - {series: 'process_resident_memory_bytes{job="leaderboard", instance="sick"}', values: 81x40}
      - {series: 'process_resident_memory_bytes{job="leaderboard", instance="well"}', values: 79x40}
      - {series: 'leaderboard_memory_limit_bytes{job="leaderboard", instance="sick"}', values: 100x40}
      - {series: 'leaderboard_memory_limit_bytes{job="leaderboard", instance="well"}', values: 100x40}
    alert_rule_test:
      - {alertname: LeaderboardMemoryLow, eval_time: 9m}
      - alertname: LeaderboardMemoryLow
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: ticket, job: leaderboard, instance: sick}
            exp_annotations: {summary: "sick uses over 80% of its memory limit."}
  - interval: 1m
    input_series:
      - {series: 'leaderboard_memory_full{job="leaderboard", instance="sick"}', values: 1x40}
      - {series: 'leaderboard_memory_full{job="leaderboard", instance="well"}', values: 0x40}
    alert_rule_test:
      - {alertname: LeaderboardMemoryFull, eval_time: 0m}
      - alertname: LeaderboardMemoryFull
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: page, job: leaderboard, instance: sick}
            exp_annotations: {summary: "sick refuses writes that add data."}
  - interval: 1m
    input_series:
      - {series: 'leaderboard_checkpoint_age_seconds{job="leaderboard", instance="sick"}', values: 3700x40}
      - {series: 'leaderboard_checkpoint_age_seconds{job="leaderboard", instance="well"}', values: 600x40}
    alert_rule_test:
      - {alertname: LeaderboardCheckpointOld, eval_time: 9m}
      - alertname: LeaderboardCheckpointOld
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: ticket, job: leaderboard, instance: sick}
            exp_annotations: {summary: "sick has a changed game with no checkpoint for an hour."}
  - interval: 1m
    input_series:
      - {series: 'leaderboard_retained_wal_bytes{job="sick"}', values: 3000000000x40}
      - {series: 'leaderboard_retained_wal_bytes{job="well"}', values: 2000000000x40}
    alert_rule_test:
      - {alertname: LeaderboardWalRetained, eval_time: 9m}
      - alertname: LeaderboardWalRetained
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: ticket, job: sick}
            exp_annotations: {summary: "A replication slot holds back over 2 GiB of WAL."}
  - interval: 1m
    input_series:
      - {series: 'leaderboard_queue_depth{job="sick", kind="webhook"}', values: 1001x40}
      - {series: 'leaderboard_queue_depth{job="well", kind="webhook"}', values: 1000x40}
    alert_rule_test:
      - {alertname: LeaderboardQueueBacklog, eval_time: 29m}
      - alertname: LeaderboardQueueBacklog
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: ticket, job: sick, kind: webhook}
            exp_annotations: {summary: "Over 1,000 webhook jobs are waiting."}
  - interval: 1m
    input_series:
      - {series: 'leaderboard_queue_failed{job="sick", kind="webhook"}', values: 1x40}
      - {series: 'leaderboard_queue_failed{job="well", kind="webhook"}', values: 0x40}
    alert_rule_test:
      - {alertname: LeaderboardJobsFailed, eval_time: 4m}
      - alertname: LeaderboardJobsFailed
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: ticket, job: sick, kind: webhook}
            exp_annotations: {summary: "Some webhook jobs have run out of tries."}
