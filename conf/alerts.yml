# Prometheus alert rules. They expect the replicas to be scraped as the job "sandgate".
# "page" means that users are affected now; "ticket" can wait until morning.
groups:
  - name: sandgate
    rules:
      - alert: SandgateNoReplica
        expr: absent(up{job="sandgate"} == 1)
        for: 1m
        labels: {severity: page}
        annotations:
          summary: No replica can be scraped.

      - alert: SandgateReplicaDown
        # A draining replica closes its admin port only with its last stream, so it stays up.
        expr: up{job="sandgate"} == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: SandgateStoreDown
        expr: sandgate_store_up == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot read routes. Known node routes last for outage-grace."

      - alert: SandgateFailingRequests
        # Only reasons that point at the site, and not at a client or an application.
        expr: |
          sum by (job) (rate(sandgate_errors_total{reason=~"store_unavailable|record_unreadable|node_unreachable|api_unreachable|resume_failed"}[5m]))
            / sum by (job) (rate(sandgate_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail for the store, a node or the control plane."

      - alert: SandgateOverloaded
        expr: |
          sum without (reason) (rate(sandgate_errors_total{reason="overloaded"}[5m]))
            / sum without (status) (rate(sandgate_requests_total[5m])) > 0.01
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} refuses requests for lack of connections or memory."

      - alert: SandgateConnectionsShort
        # From three quarters on, the busiest sandboxes get 503.
        expr: sandgate_connections / sandgate_connections_limit > 0.7
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of max-connections."

      - alert: SandgateNoticesOff
        # The mode "refused" is normal with a managed Redis.
        expr: sandgate_store_notices{mode="off"} == 1 and ignoring (mode) sandgate_store_up == 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} gets no change notices, and reads routes far more often."

      - alert: SandgateCertificateExpiring
        expr: (sandgate_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 86400
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "A certificate of {{ $labels.instance }} expires within 14 days."

      - alert: SandgateCertificateExpiringNow
        expr: (sandgate_certificate_expiry_timestamp_seconds > 0) - time() < 86400
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "A certificate of {{ $labels.instance }} expires within a day."

      - alert: SandgateReloadFailed
        expr: increase(sandgate_reloads_total{result="failed"}[1h]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} kept its old settings or certificates. Its log says why."

      - alert: SandgateLogLinesDropped
        expr: increase(sandgate_log_lines_dropped_total[15m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} drops log lines, as their file or pipe does not take them."

      - alert: SandgatePlacementsRefused
        expr: sum by (job) (rate(sandgate_fleet_placements_refused_total[5m])) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: No node can take some of the new sandboxes.
