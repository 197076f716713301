# Prometheus alert rules over the metrics of queries.yaml.

groups:
  - name: webhooks
    rules:
      - alert: WebhooksBacklogOld
        expr: webhooks_endpoint_oldest_pending_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.account }}/{{ $labels.endpoint }} has a delivery pending for over 15 minutes'

      # The second condition keeps one failure at a quiet endpoint from alerting.
      - alert: WebhooksFailureRateHigh
        expr: |
          rate(webhooks_endpoint_failures_total[10m]) > rate(webhooks_endpoint_successes_total[10m])
          and increase(webhooks_endpoint_failures_total[10m]) >= 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.account }}/{{ $labels.endpoint }} fails over half of its attempts'

      - alert: WebhooksEndpointPaused
        expr: webhooks_endpoint_paused == 1
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.account }}/{{ $labels.endpoint }} is paused and gets no events'

      # After a restore in earnest, every minute of the hold is a minute of outage.
      - alert: WebhooksCopyHeld
        expr: webhooks_health_ok{check="copy"} == 0
        labels: {severity: critical}
        annotations:
          summary: A restored or copied database sends no webhooks until webhooks.release_all() is called

      # One customer's backlog is no emergency, and WebhooksBacklogOld says whose it is.
      - alert: WebhooksUnhealthy
        expr: webhooks_health_ok{check!~"backlog|copy"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'The check {{ $labels.check }} fails; webhooks.health has the remedy'

      # Without metrics the rules above are silent. The second half catches one server of several.
      - alert: WebhooksMetricsMissing
        expr: |
          absent(webhooks_health_ok)
          or (group by (instance) (max_over_time(webhooks_health_ok[1d])) unless group by (instance) (webhooks_health_ok))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The exporter gives no webhooks metrics
