# Alert rules for one cluster. docs/operations/alerts.md says what each means, and what to do.
#
# They work on metrics that are scraped and on those that come by OTLP, at least every 15 s. With OTLP there is no
# `up`, and a dead server's last sample stays current for 5 minutes. So gauges are read through last_over_time, and
# each `for` is longer than that window.
groups:
  - name: worldmesh-cluster
    interval: 15s
    rules:
      - alert: WorldmeshNoLeader
        expr: absent(last_over_time(worldmesh_leader[40s]) == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No orchestrator leads, or none can be monitored"
      - alert: WorldmeshLeaderKeepsChanging
        expr: sum(increase(worldmesh_leader_terms_total[15m])) > 3.5
        labels: { severity: warning }
        annotations:
          summary: "Orchestrators keep losing the lease"
      - alert: WorldmeshNoZones
        expr: >-
          max(last_over_time(worldmesh_cluster_zones{standing="open"}[40s])) == 0
          and on () last_over_time(worldmesh_leader[40s]) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No zone is running the world"
      - alert: WorldmeshNoGateways
        expr: >-
          max(last_over_time(worldmesh_cluster_gateways{standing="open"}[40s])) == 0
          and on () last_over_time(worldmesh_leader[40s]) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No gateway takes players"
      - alert: WorldmeshServerNotReady
        expr: last_over_time(worldmesh_ready{server!="orchestrator"}[40s]) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.server }} {{ $labels.instance }} is running, but is not ready"
      - alert: WorldmeshPeerRefused
        expr: rate(worldmesh_refusals_total{reason="peer_certificate"}[2m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.server }} {{ $labels.instance }} keeps refusing a peer in the TLS handshake"

  - name: worldmesh-store
    interval: 15s
    rules:
      - alert: WorldmeshStoreDown
        expr: max(last_over_time(worldmesh_store_up[40s])) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The store does not answer"
      - alert: WorldmeshCommitsStalled
        expr: last_over_time(worldmesh_commit_age_seconds[40s]) > 5
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.server }} {{ $labels.instance }} is saving nothing"
      - alert: WorldmeshCommitsSlow
        expr: >-
          histogram_quantile(0.99,
          sum by (instance, server, le) (rate(worldmesh_commit_duration_seconds_bucket[2m]))) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.server }} {{ $labels.instance }} takes over 0.5 s for some commits"
      - alert: WorldmeshRolledBack
        expr: sum(increase(worldmesh_rollbacks_total[10m])) > 0
        labels: { severity: critical }
        annotations:
          summary: "The store went back in time, and the world was rolled back"
      - alert: WorldmeshZoneDied
        expr: sum(increase(worldmesh_zone_deaths_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "A zone was declared dead"
      - alert: WorldmeshZonesKeepDying
        expr: sum(increase(worldmesh_zone_deaths_total[10m])) > 2.5
        labels: { severity: critical }
        annotations:
          summary: "Zones were declared dead three times or more in 10 minutes"
      - alert: WorldmeshRecoveryStalled
        expr: max(last_over_time(worldmesh_cluster_unrecovered[40s])) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A dead zone's entities have no owner"

  - name: worldmesh-load
    interval: 15s
    rules:
      - alert: WorldmeshLoadHigh
        expr: last_over_time(worldmesh_load_ratio[40s]) > 0.75
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.server }} {{ $labels.instance }} takes {{ $value | humanizePercentage }} of a core"
      - alert: WorldmeshShedding
        expr: max by (instance, server) (last_over_time(worldmesh_shedding[40s])) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.server }} {{ $labels.instance }} cannot keep its tick"
      - alert: WorldmeshQueueNearlyFull
        expr: >-
          last_over_time(worldmesh_queue_depth{queue!~"(client|avatar)_.*"}[40s])
          / last_over_time(worldmesh_queue_bound[40s]) > 0.8
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.server }} {{ $labels.instance }} has nearly filled its queue {{ $labels.queue }}"
      - alert: WorldmeshDrops
        expr: increase(worldmesh_drops_total{what=~"messages|events|links"}[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.server }} {{ $labels.instance }} dropped {{ $labels.what }}, because a queue was full"

  - name: worldmesh-game
    interval: 15s
    rules:
      - alert: WorldmeshEntitiesQuarantined
        expr: max(last_over_time(worldmesh_cluster_quarantined[40s])) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} entities are in quarantine"
      - alert: WorldmeshHandlerOff
        expr: max(last_over_time(worldmesh_cluster_handlers_off[40s])) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} of the game's systems and handlers are switched off"
      - alert: WorldmeshDeadLetters
        expr: max(last_over_time(worldmesh_cluster_dead_letters[40s])) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} durable messages have reached nobody"
      - alert: WorldmeshEntitiesStuck
        expr: last_over_time(worldmesh_entities_stuck[40s]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.server }} {{ $labels.instance }} cannot hand off {{ $value }} entities"
      - alert: WorldmeshGameFaults
        expr: sum(rate(worldmesh_game_faults_total{outcome="undone"}[2m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Calls of game code keep being undone"

  - name: worldmesh-players
    interval: 15s
    rules:
      - alert: WorldmeshInputsSlow
        expr: >-
          histogram_quantile(0.99,
          sum by (instance, server, le) (rate(worldmesh_input_latency_seconds_bucket[2m]))) > 0.25
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.server }} {{ $labels.instance }} takes over 250 ms to show some inputs"
      - alert: WorldmeshLossHigh
        expr: >-
          sum by (instance, server) (rate(worldmesh_snapshot_datagrams_total{fate="lost"}[2m]))
          / sum by (instance, server) (rate(worldmesh_snapshot_datagrams_total[2m])) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.server }} {{ $labels.instance }} loses {{ $value | humanizePercentage }} of its snapshots"
      - alert: WorldmeshLoginsFailing
        expr: >-
          sum(rate(worldmesh_logins_total{outcome="deferred"}[2m]))
          > sum(rate(worldmesh_logins_total{outcome="opened"}[2m]))
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "Most logins are not getting a session"
      - alert: WorldmeshTokensRefused
        expr: >-
          sum(rate(worldmesh_refusals_total{reason=~"bad_token|expired_token"}[2m]))
          > 0.1 + sum(rate(worldmesh_logins_total{outcome="opened"}[2m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "More tokens are refused than players let in"
