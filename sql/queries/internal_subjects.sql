-- An endpoint that was ever internal counts, since a notice about it may still be recovered.
SELECT 'endpoint:' || e.id FROM (
  SELECT key, id FROM webhooks_internal.endpoint WHERE account = $1 AND deleted_at IS NULL
  UNION ALL
  SELECT key, id FROM webhooks_internal.endpoint WHERE account = $1 AND deleted_at IS NOT NULL
) e
WHERE EXISTS (SELECT FROM webhooks_internal.revision r WHERE r.endpoint = e.key AND r.internal OFFSET 0)
