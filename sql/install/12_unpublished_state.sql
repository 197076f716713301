
-- What this server keeps outside ordinary tables. Neither a dump nor a publication has any of it.

-- A refresh must not lose the key, so it yields the value that was there.
CREATE FUNCTION webhooks_internal.lasting_key_mask() RETURNS bytea
LANGUAGE plpgsql AS $$
BEGIN
  RETURN coalesce((SELECT mask FROM webhooks_internal.key_mask), uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()));
END $$;

-- The key table's row is useless without this. Standbys and pg_upgrade keep a materialized view, but no publication can cover one.
CREATE MATERIALIZED VIEW webhooks_internal.key_mask AS SELECT webhooks_internal.lasting_key_mask() AS mask WITH NO DATA;
REFRESH MATERIALIZED VIEW webhooks_internal.key_mask;
-- For scripts that refresh every materialized view concurrently.
CREATE UNIQUE INDEX ON webhooks_internal.key_mask (mask);
