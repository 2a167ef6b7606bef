# Takes the place of grafana/otel-lgtm. It is only a sink for OTLP: it has no Collector, Prometheus or Grafana.
ARG BASE
FROM ${BASE}
RUN apt-get update && apt-get install --yes --no-install-recommends python3 && rm -rf /var/lib/apt/lists/*
COPY sink.py /usr/local/bin/
STOPSIGNAL SIGINT
HEALTHCHECK --interval=5s CMD ["bash", "-c", ": </dev/tcp/127.0.0.1/4318"]
CMD ["python3", "-u", "/usr/local/bin/sink.py"]
