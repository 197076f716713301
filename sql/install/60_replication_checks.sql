
-- A shard needs all of the configuration tables, which are those that a subscriber may not change.
CREATE FUNCTION webhooks_internal.replication_checks() RETURNS SETOF webhooks_internal.check_result
LANGUAGE sql AS $$
  WITH configuration AS (
    SELECT tgrelid AS relation FROM pg_trigger WHERE tgfoid = 'webhooks_internal.refuse_on_subscriber'::regproc
  ), carried (kind, name, relation) AS (
    SELECT 'Publication', p.pubname, r.prrelid FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid
    -- One that leaves out the endpoints serves another purpose.
    WHERE EXISTS (SELECT FROM pg_publication_rel e WHERE e.prpubid = p.oid AND e.prrelid = 'webhooks_internal.endpoint'::regclass)
    UNION ALL
    SELECT 'Subscription', subscription, c.relation FROM configuration c, webhooks_internal.copied_by('webhooks_internal.endpoint') subscription
    -- A first copy that the manager denies stays in these states.
    WHERE subscription IS NOT NULL AND EXISTS (SELECT FROM pg_subscription_rel r WHERE r.srrelid = c.relation AND r.srsubstate NOT IN ('i', 'd'))
  ), gap AS (
    SELECT kind, name, string_agg(relation::regclass::text, ', ' ORDER BY relation) AS tables
    FROM (SELECT kind, name, c.relation FROM carried, configuration c EXCEPT TABLE carried) missing
    GROUP BY kind, name ORDER BY kind, name LIMIT 1
  )
  SELECT 'replication', g.name IS NULL, format('%s "%s" lacks %s.', g.kind, g.name, g.tables),
    CASE g.kind
      WHEN 'Publication' THEN format('Update the shards, run ALTER PUBLICATION %I ADD TABLE %s, '
        'grant SELECT on the same to the role that the shards connect as, and refresh their subscriptions.', g.name, g.tables)
      WHEN 'Subscription' THEN format('Once the manager publishes them and lets the subscription''s role read them, run ALTER SUBSCRIPTION %I REFRESH PUBLICATION.', g.name)
    END
  FROM (SELECT) one LEFT JOIN gap g ON true
$$;
