-- A row for each id, in order. The first column says that another transaction has locked the event.
SELECT v.account IS NULL AND EXISTS (SELECT FROM webhooks_internal.event e WHERE e.id = due.id OFFSET 0),
  CASE WHEN v.retracted_at IS NULL THEN v.account END, v.type, v.subject, v.labels::text, v.size, v.only_endpoint
FROM unnest($1) WITH ORDINALITY AS due (id, position)
LEFT JOIN LATERAL (
  SELECT account, retracted_at, type, subject, labels, octet_length(data) AS size, only_endpoint
  FROM webhooks_internal.event e WHERE e.id = due.id FOR NO KEY UPDATE SKIP LOCKED
) v ON true
ORDER BY due.position
