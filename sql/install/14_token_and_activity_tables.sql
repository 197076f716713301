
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

-- A row for each account that has had a tenant or an internal endpoint. Whoever adds either meets the other here.
CREATE TABLE webhooks_internal.tenancy (
  account text COLLATE "C" PRIMARY KEY,
  -- It has had a token that reads or manages. This outlasts the token, as what the tenant has learnt does.
  has_tenant boolean NOT NULL,
  -- False if the tenant came first, so that the account's secret has signed for no internal endpoint.
  may_share boolean NOT NULL
);

CREATE INDEX revision_internal ON webhooks_internal.revision (endpoint) WHERE internal;

-- So that a page reads no more than it shows.
CREATE INDEX endpoint_by_age ON webhooks_internal.endpoint (account, created_at, key) WHERE deleted_at IS NULL;
CREATE INDEX endpoint_with_own_secret ON webhooks_internal.endpoint (account, id) WHERE deleted_at IS NULL AND secret_owner <> 0;
CREATE INDEX endpoint_state_failing ON webhooks_internal.endpoint_state (endpoint) WHERE paused OR consecutive_failures > 0;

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
SELECT pg_extension_config_dump('webhooks_internal.tenancy', '');
SELECT pg_extension_config_dump('webhooks_internal.activity', '');

CREATE TYPE webhooks.new_token AS (id text, token text);

CREATE TYPE webhooks.activity_bucket AS (start timestamptz, successes bigint, failures bigint, avg_duration_ms numeric, max_duration_ms bigint);
