# For a run with monitor.port=9464 on this machine. Its driver also lists the nodes of its cluster.
global:
  scrape_interval: 10s
  evaluation_interval: 30s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: detente
    static_configs:
      - targets: ["127.0.0.1:9464"]
  - job_name: nodes
    http_sd_configs:
      - url: http://127.0.0.1:9464/targets
        refresh_interval: 10s
