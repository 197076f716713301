
-- The state of this one server.

-- Only the worker writes this, so it never waits for an application's transaction.
CREATE TABLE webhooks_internal.endpoint_state (
  endpoint integer PRIMARY KEY,
  -- The next two count only while this equals endpoint.resumes.
  resumes integer NOT NULL,
  paused boolean NOT NULL DEFAULT false,
  consecutive_failures bigint NOT NULL DEFAULT 0,
  successes bigint NOT NULL DEFAULT 0,
  failures bigint NOT NULL DEFAULT 0,
  last_success_at timestamptz,
  last_error text,
  last_error_at timestamptz,
  dead_announced_at timestamptz,
  -- Counts for the five minutes from period_start, and for the five before them.
  period_start timestamptz,
  period_successes bigint[] NOT NULL DEFAULT '{0,0}',
  period_failures bigint[] NOT NULL DEFAULT '{0,0}',
  period_total_ms bigint[] NOT NULL DEFAULT '{0,0}',
  period_max_ms bigint[] NOT NULL DEFAULT '{0,0}'
) WITH (fillfactor = 50);

CREATE TABLE webhooks_internal.notification (
  created_at timestamptz NOT NULL,
  endpoint integer NOT NULL,
  kind text NOT NULL,
  message text NOT NULL,
  PRIMARY KEY (created_at, endpoint, kind)
);

-- How far retention has been through the events since started_at. Those that it left are needed by a
-- delivery and go with it, so no later worker has to look at them again.
CREATE TABLE webhooks_internal.retention_mark (
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  event_id text COLLATE "C" NOT NULL DEFAULT '',
  started_at timestamptz NOT NULL DEFAULT now(),
  -- Set by a worker that leaves in the middle of a pass, so that one with short turns still gets to the end.
  progress text
);
INSERT INTO webhooks_internal.retention_mark DEFAULT VALUES;

-- The worker sends only while the marker, which is dumped, agrees with this row, which is not,
-- and with the database's OID. So a restored dump or a template's copy comes up held, while
-- failover and pg_upgrade carry on.
CREATE TABLE webhooks_internal.marker (token uuid PRIMARY KEY);

CREATE TABLE webhooks_internal.node (
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  token uuid,
  database oid,
  held boolean NOT NULL DEFAULT false,
  key_exported boolean NOT NULL DEFAULT false,
  installed_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO webhooks_internal.node DEFAULT VALUES;

-- Never dumped. Row security with no policy hides it from pg_read_all_data too.
CREATE TABLE webhooks_internal.key (
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  key bytea NOT NULL
);
ALTER TABLE webhooks_internal.key ENABLE ROW LEVEL SECURITY;

DO $$
DECLARE
  dumped oid;
BEGIN
  FOR dumped IN
    SELECT oid FROM pg_class
    WHERE relnamespace = 'webhooks_internal'::regnamespace AND relkind IN ('r', 'S') AND relname NOT IN ('builtin_profile', 'retention_mark', 'node', 'key')
  LOOP
    PERFORM pg_extension_config_dump(dumped, '');
  END LOOP;
END $$;
