
-- The types that watches emit. The account is null if a column gives it.
CREATE VIEW webhooks_internal.watched_type AS
SELECT emitted.type, emitted.operation, t.relation::regclass, CASE WHEN NOT t.is_subscriber AND d.account_column IS NULL THEN d.account END AS account
FROM webhooks_internal.watch_trigger t,
  jsonb_to_record(webhooks_internal.describe_watch(t.definition)) AS d (
    event text, operations text[], types jsonb, account text, account_column text, role text),
  LATERAL (
    SELECT coalesce(d.types ->> operation, d.event || ending), operation
    FROM (VALUES ('INSERT', '.created'), ('UPDATE', '.updated'), ('DELETE', '.deleted')) AS o (operation, ending)
    WHERE NOT t.is_subscriber AND operation = ANY (d.operations)
    UNION ALL
    SELECT unnest('{subscriber.created, subscriber.updated, subscriber.unsubscribed, subscriber.tag_added, subscriber.tag_removed, form.submitted}'::text[]), NULL
    WHERE d.role = 'subscribers'
  ) AS emitted (type, operation)
WHERE t.parent = 0;
