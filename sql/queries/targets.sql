SELECT r.id, r.url, r.internal, r.profile, r.header_names, r.header_values, s.sealed, s.previous_sealed, s.previous_until,
  r.oauth2, r.client_identity, r.ca_certificate, r.template::text, r.batch_size IS NOT NULL
FROM webhooks_internal.revision r
JOIN webhooks_internal.endpoint e ON e.key = r.endpoint
LEFT JOIN webhooks_internal.secret s ON s.account = e.account AND s.owner = e.secret_owner
WHERE r.id = ANY ($1)
