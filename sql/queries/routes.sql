SELECT e.key, e.revision, e.epoch, p.envelope, e.ordered, e.filter::text, e.state = 'active',
  CASE WHEN $3 THEN 'endpoint:' || e.id END, $3 AND EXISTS (SELECT FROM webhooks_internal.revision r WHERE r.id = e.revision AND r.internal OFFSET 0)
FROM (SELECT DISTINCT endpoint FROM webhooks_internal.subscription WHERE account = $1 AND pattern = ANY ($2)) s,
  LATERAL (SELECT * FROM webhooks_internal.endpoint_status e WHERE e.key = s.endpoint LIMIT 1) e,
  LATERAL (SELECT p.envelope FROM webhooks_internal.profile p WHERE p.name = e.profile LIMIT 1) p
ORDER BY e.key
