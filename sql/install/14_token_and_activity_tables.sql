
DO $$
BEGIN
  IF to_regrole('webhooks_client') IS NULL THEN
    CREATE ROLE webhooks_client;
  END IF;
END $$;

-- Configuration, which is replicated with the endpoints. Revoking a token deletes its row.
CREATE TABLE webhooks_internal.token (
  id text COLLATE "C" PRIMARY KEY,
  digest bytea NOT NULL UNIQUE,
  -- Null for an operator's.
  account text COLLATE "C",
  access text NOT NULL,
  profiles text[] NOT NULL,
  description text,
  created_at timestamptz NOT NULL,
  expires_at timestamptz
);
CREATE INDEX token_by_account ON webhooks_internal.token (account, id);
CREATE INDEX token_by_expiry ON webhooks_internal.token (expires_at) WHERE expires_at IS NOT NULL;

CREATE INDEX revision_internal ON webhooks_internal.revision (endpoint) WHERE internal;

-- This server's attempts. The worker adds to a minute's row, and retention later merges minutes into their hour.
CREATE TABLE webhooks_internal.activity (
  start timestamptz NOT NULL,
  successes bigint NOT NULL,
  failures bigint NOT NULL,
  total_ms bigint NOT NULL,
  max_ms bigint NOT NULL,
  endpoint integer NOT NULL,
  is_hour boolean NOT NULL,
  PRIMARY KEY (endpoint, is_hour, start)
) WITH (fillfactor = 80, vacuum_truncate = off);

SELECT pg_extension_config_dump('webhooks_internal.token', '');
SELECT pg_extension_config_dump('webhooks_internal.activity', '');

CREATE TYPE webhooks.new_token AS (id text, token text);

CREATE TYPE webhooks.activity_bucket AS (start timestamptz, successes bigint, failures bigint, avg_duration_ms numeric, max_duration_ms bigint);
