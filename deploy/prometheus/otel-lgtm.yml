# Takes the place of /otel-lgtm/prometheus.yaml in the grafana/otel-lgtm image, whose own loads no rules.
# Metrics arrive there by OTLP, so nothing is scraped.
rule_files:
  - /worldmesh/alerts.yml
storage:
  tsdb:
    # An export that is tried again can arrive after a later one.
    out_of_order_time_window: 10m
