global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: leaderboard
    authorization:
      credentials_file: metrics.key  # beside this file: a key with the scope `metrics`
    static_configs:
      - targets: ["127.0.0.1:8080"]  # every node
