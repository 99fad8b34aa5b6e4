apiVersion: 1
providers:
  - name: detente
    type: file
    options: { path: /monitoring/grafana/dashboards }
