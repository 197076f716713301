SELECT format(E'# HELP webhooks_%1$s %2$s\n# TYPE webhooks_%1$s %3$s\n', name, help, CASE WHEN name LIKE '%\_total' THEN 'counter' ELSE 'gauge' END)
  || string_agg(format(E'webhooks_%s{%s} %s\n', name, labels, value), '')
FROM (
  SELECT format('check="%s"', name), 'health_ok', '1 if the check passes.', ok::integer::numeric FROM webhooks.health
  UNION ALL
  SELECT l.labels, 'endpoint_' || m.name, m.help, m.value FROM webhooks.endpoint_stats s,
    LATERAL (
      SELECT string_agg(format('%s="%s"', label, replace(regexp_replace(text, E'["\\\\]', E'\\\\\\&', 'g'), E'\n', E'\\n')), ',')
      FROM (VALUES ('account', s.account), ('endpoint', s.endpoint)) AS l (label, text)
    ) AS l (labels),
    LATERAL (VALUES
      ('pending', 'Deliveries that wait for a first attempt or a retry.', s.pending::numeric),
      ('oldest_pending_seconds', 'The age of the oldest pending delivery.', coalesce(extract(epoch FROM clock_timestamp() - s.oldest_pending_at), 0)),
      ('paused', '1 if failures have paused the endpoint.', (s.state = 'paused')::integer),
      ('held', '1 if a hold keeps its pending deliveries back.', (s.waiting_on IS NOT DISTINCT FROM 'hold')::integer),
      ('consecutive_failures', 'Failed attempts since the last success.', s.consecutive_failures),
      ('successes_total', 'Successful attempts.', s.total_successes),
      ('failures_total', 'Failed attempts.', s.total_failures),
      ('recent_duration_seconds', 'The mean duration of recent attempts.', coalesce(s.recent_avg_duration_ms / 1000, 0))
    ) AS m (name, help, value)
) AS sample (labels, name, help, value)
GROUP BY name, help ORDER BY name
