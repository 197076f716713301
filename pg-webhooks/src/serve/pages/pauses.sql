-- The account's paused endpoints, or just one of them. What was still being retried when it last succeeded is missed too.
SELECT e.id, e.url, s.last_error, greatest(e.created_at, s.last_success_at - interval '1 day') AS missed_since,
  (SELECT n.message FROM webhooks.notifications n
    WHERE n.account = $1 AND n.endpoint = e.id AND n.kind = 'endpoint_paused' ORDER BY n.id DESC LIMIT 1) AS message
FROM (SELECT * FROM webhooks.endpoints WHERE account = $1 AND state = 'paused' AND $2::text IN ('', id) ORDER BY created_at LIMIT 5) e,
  LATERAL (SELECT * FROM webhooks.endpoint_stats s WHERE s.account = $1 AND s.endpoint = e.id LIMIT 1) s
