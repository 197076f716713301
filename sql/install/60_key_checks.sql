
CREATE FUNCTION webhooks_internal.key_checks() RETURNS SETOF webhooks_internal.check_result
LANGUAGE sql AS $$
  SELECT c.* FROM webhooks_internal.node_status n, webhooks_internal.key_problem() problem,
    (SELECT EXISTS (SELECT FROM webhooks_internal.key), btrim(current_setting('webhooks.key_file')) <> '') AS k (in_table, has_file),
  LATERAL (VALUES
    ('key', problem IS NULL, format('Deliveries stay pending: %s.', problem ->> 'message'), problem ->> 'hint'),
    ('key_exported', n.key_exported OR k.has_file OR NOT k.in_table, 'The key has never been exported, and dumps leave it out.',
      'As a superuser, run SELECT webhooks.export_key() and keep the result safe.'),
    ('key_private', NOT (k.in_table AND k.has_file), 'A key file is set, but the key table still holds a key.',
      'Pass the key to webhooks.import_key() as a superuser. That removes it from the table.')
  ) c
  UNION ALL
  SELECT 'client_certificates', count(*) = 0,
    format('Endpoints whose client certificate has expired or will within 14 days: %s, such as "%s". The first ends at %s.',
      count(*), (array_agg(e.id ORDER BY r.client_certificate_expires_at))[1], min(r.client_certificate_expires_at)),
    'See client_certificate_expires_at in webhooks.endpoints, and pass a new client_certificate and client_key to webhooks.update_endpoint().'
  FROM webhooks_internal.revision r JOIN webhooks_internal.endpoint e ON e.key = r.endpoint AND e.revision = r.id
  WHERE r.client_certificate_expires_at < now() + interval '14 days' AND e.active
$$;
