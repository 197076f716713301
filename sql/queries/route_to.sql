SELECT e.key, e.revision, e.epoch, p.envelope, e.ordered, e.filter::text, e.state = 'active', NULL::text, false
FROM webhooks_internal.endpoint_status e, LATERAL (SELECT p.envelope FROM webhooks_internal.profile p WHERE p.name = e.profile LIMIT 1) p
WHERE e.key = $1
