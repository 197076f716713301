# Run by `promtool test rules`.

rule_files: [alerts.yaml]

tests:
  - name: a backlog alerts once it is old, and not while it is only a retry or two
    interval: 1m
    input_series:
      - {series: 'webhooks_endpoint_oldest_pending_seconds{account="acme", endpoint="crm"}', values: 0+60x30}
      - {series: 'webhooks_endpoint_oldest_pending_seconds{account="acme", endpoint="erp"}', values: 360x30}
    alert_rule_test:
      - {eval_time: 18m, alertname: WebhooksBacklogOld}
      - eval_time: 22m
        alertname: WebhooksBacklogOld
        exp_alerts:
          - exp_labels: {severity: warning, account: acme, endpoint: crm}
            exp_annotations: {summary: acme/crm has a delivery pending for over 15 minutes}

  - name: mostly failing alerts, and mostly succeeding or failing once does not
    interval: 1m
    input_series:
      - {series: 'webhooks_endpoint_failures_total{account="acme", endpoint="crm"}', values: 0+3x20}
      - {series: 'webhooks_endpoint_successes_total{account="acme", endpoint="crm"}', values: 0+1x20}
      - {series: 'webhooks_endpoint_failures_total{account="acme", endpoint="busy"}', values: 0+3x20}
      - {series: 'webhooks_endpoint_successes_total{account="acme", endpoint="busy"}', values: 0+90x20}
      - {series: 'webhooks_endpoint_failures_total{account="acme", endpoint="quiet"}', values: 0x7 1x12}
      - {series: 'webhooks_endpoint_successes_total{account="acme", endpoint="quiet"}', values: 0x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: WebhooksFailureRateHigh
        exp_alerts:
          - exp_labels: {severity: warning, account: acme, endpoint: crm}
            exp_annotations: {summary: acme/crm fails over half of its attempts}

  - name: a pause alerts at once
    interval: 1m
    input_series:
      - {series: 'webhooks_endpoint_paused{account="acme", endpoint="crm"}', values: 0 0 1}
    alert_rule_test:
      - {eval_time: 1m, alertname: WebhooksEndpointPaused}
      - eval_time: 2m
        alertname: WebhooksEndpointPaused
        exp_alerts:
          - exp_labels: {severity: warning, account: acme, endpoint: crm}
            exp_annotations: {summary: acme/crm is paused and gets no events}

  - name: a held copy alerts at once, and only once
    interval: 1m
    input_series:
      - {series: 'webhooks_health_ok{instance="a", check="copy"}', values: 0x10}
    alert_rule_test:
      - eval_time: 0m
        alertname: WebhooksCopyHeld
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, check: copy}
            exp_annotations: {summary: A restored or copied database sends no webhooks until webhooks.release_all() is called}
      - {eval_time: 8m, alertname: WebhooksUnhealthy}

  - name: a failing check alerts, and so does a server that falls silent
    interval: 1m
    input_series:
      - {series: 'webhooks_health_ok{instance="a", check="key"}', values: 0x20}
      - {series: 'webhooks_health_ok{instance="a", check="backlog"}', values: 0x20}
      - {series: 'webhooks_health_ok{instance="b", check="key"}', values: 1x8 stale}
    alert_rule_test:
      - eval_time: 6m
        alertname: WebhooksUnhealthy
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, check: key}
            exp_annotations: {summary: The check key fails; webhooks.health has the remedy}
      - {eval_time: 8m, alertname: WebhooksMetricsMissing}
      - eval_time: 20m
        alertname: WebhooksMetricsMissing
        exp_alerts:
          - exp_labels: {severity: critical, instance: b}
            exp_annotations: {summary: The exporter gives no webhooks metrics}

  - name: an exporter that never worked alerts
    alert_rule_test:
      - eval_time: 6m
        alertname: WebhooksMetricsMissing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: The exporter gives no webhooks metrics}
