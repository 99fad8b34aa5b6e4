# A run on a local Ray, with Prometheus and Grafana beside it. All three listen on the host's loopback alone.
#   ARGS="experiment=strong" docker compose --file docker/compose.yaml up
name: detente

services:
  ray:
    build: { context: .., dockerfile: docker/cpu.Dockerfile }
    image: detente:cpu
    command: detente train monitor.port=9464 run.dir=/runs/compose ${ARGS:-}
    network_mode: host
    init: true
    shm_size: 4gb
    stop_grace_period: 1m # for the last checkpoint
    volumes: [../runs:/runs]

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/monitoring/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    network_mode: host
    volumes: [../cluster/monitoring:/monitoring:ro, prometheus:/prometheus]

  grafana:
    image: grafana/grafana:12.1.0
    env_file: ../cluster/monitoring/grafana/grafana.env
    network_mode: host
    volumes: [../cluster/monitoring:/monitoring:ro]

volumes:
  prometheus:
