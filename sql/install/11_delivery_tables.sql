
-- Events and their deliveries. Rust writes the first columns of event, queue and history directly.
-- A row's created_at is the time that its id holds, and no two rows of an endpoint share one.
-- Only a relayed event differs: its id holds the time at its source, and created_at the time that it was stored.
--
-- Every table has a primary key, or a publication of all tables would forbid our deletes.
-- Vacuum may not truncate the busy ones, because that takes a lock which would block emit.

CREATE SEQUENCE webhooks_internal.state_version;

CREATE TABLE webhooks_internal.event (
  created_at timestamptz NOT NULL,
  state_version bigint,
  id text COLLATE "C" PRIMARY KEY,
  account text COLLATE "C" NOT NULL,
  type text NOT NULL,
  schema_version text NOT NULL,
  subject text COLLATE "C",
  idempotency_key text COLLATE "C",
  labels jsonb,
  data text NOT NULL,
  retracted_at timestamptz,
  -- The one endpoint that may get it.
  only_endpoint integer,
  -- Until its deliveries are queued, at created_at.
  is_scheduled boolean,
  is_relayed boolean
) WITH (vacuum_truncate = off);
-- An application with one account does not pay for this index: the primary key finds its events.
CREATE INDEX event_by_account ON webhooks_internal.event (account, id) WITH (deduplicate_items = off) WHERE account <> 'default';
CREATE INDEX event_by_arrival ON webhooks_internal.event (account, created_at) WHERE is_relayed;
CREATE INDEX event_by_subject_and_time ON webhooks_internal.event (subject, account, created_at) WITH (deduplicate_items = off) WHERE subject IS NOT NULL;

DO $$
BEGIN
  IF EXISTS (SELECT FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)) THEN
    ALTER TABLE webhooks_internal.event ALTER data SET COMPRESSION lz4;
  END IF;
END $$;

CREATE TABLE webhooks_internal.idempotency (
  account text COLLATE "C" NOT NULL,
  key text COLLATE "C" NOT NULL,
  event_id text COLLATE "C" NOT NULL,
  PRIMARY KEY (account, key)
) WITH (vacuum_truncate = off);

-- Pending deliveries only. Whoever deletes a row writes its final state to history.
CREATE TABLE webhooks_internal.queue (
  created_at timestamptz NOT NULL,
  -- Equals created_at until the first attempt.
  due_at timestamptz NOT NULL,
  -- A digest of the subject, for an ordered endpoint.
  lane bigint,
  endpoint integer NOT NULL,
  revision integer NOT NULL,
  epoch integer NOT NULL,
  -- Of the event's data, so that the worker can budget its memory before reading it.
  size integer NOT NULL,
  attempts smallint NOT NULL,
  envelope boolean NOT NULL,
  id text COLLATE "C" PRIMARY KEY,
  event_id text COLLATE "C" NOT NULL,
  replay_of text COLLATE "C",
  -- Where the event was stored, which usually spares the worker a search of the index.
  event_ctid tid,
  -- How many of the attempts used no retry delay: a reused connection closed, or an access token had been revoked.
  excused smallint,
  -- The size of its next batch, after the receiver rejected a larger one.
  halved_to smallint
) WITH (vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_threshold = 1000);
CREATE INDEX queue_by_due ON webhooks_internal.queue (endpoint, due_at) WITH (deduplicate_items = off);
CREATE INDEX queue_by_event ON webhooks_internal.queue (event_id);
CREATE INDEX queue_by_lane ON webhooks_internal.queue (endpoint, lane, created_at) WHERE lane IS NOT NULL;
CREATE INDEX queue_retrying ON webhooks_internal.queue (endpoint, created_at) WHERE attempts > 0;
CREATE UNIQUE INDEX queue_one_replay ON webhooks_internal.queue (replay_of) WHERE replay_of IS NOT NULL;

-- Finished deliveries, each with the attempt that ended it, so a first-try success is one row.
CREATE TABLE webhooks_internal.history (
  created_at timestamptz NOT NULL,
  finished_at timestamptz NOT NULL,
  -- Null if no attempt ended the delivery.
  attempted_at timestamptz,
  endpoint integer NOT NULL,
  revision integer NOT NULL,
  duration_ms integer,
  http_status smallint,
  attempts smallint NOT NULL,
  livemode boolean NOT NULL,
  envelope boolean NOT NULL,
  -- Text as in the views, so that a query for a state uses an index, or skips this table for 'pending'.
  state text COLLATE "C" NOT NULL CHECK (state IN ('success', 'failed', 'dead')),
  id text COLLATE "C" PRIMARY KEY,
  event_id text COLLATE "C" NOT NULL,
  replay_of text COLLATE "C",
  error text,
  excerpt text,
  -- The event was sent there again with success, and retention has removed that delivery.
  superseded boolean
) WITH (vacuum_truncate = off);
CREATE INDEX history_by_event ON webhooks_internal.history (event_id);
-- Serves every filter of history() and every keep time of retention.
CREATE INDEX history_by_endpoint ON webhooks_internal.history (endpoint, state, livemode, created_at) WITH (deduplicate_items = off);
CREATE INDEX history_unsuccessful ON webhooks_internal.history (state, created_at) WHERE state <> 'success';

-- The attempts that did not end their delivery.
CREATE TABLE webhooks_internal.attempt (
  attempted_at timestamptz NOT NULL,
  duration_ms integer NOT NULL,
  http_status smallint,
  number smallint NOT NULL,
  delivery_id text COLLATE "C" NOT NULL,
  error text,
  excerpt text,
  PRIMARY KEY (delivery_id, number)
) WITH (vacuum_truncate = off);

-- The newest success that retention has removed. That an earlier event has no delivery does not show that it
-- was missed. Rows are added and not updated, so that the worker never waits for a purge.
CREATE TABLE webhooks_internal.expired_success (
  endpoint integer NOT NULL,
  queued_at timestamptz NOT NULL,
  PRIMARY KEY (endpoint, queued_at)
);

-- Finds a deleted account's endpoints, which endpoint_name leaves out.
CREATE INDEX endpoint_deleted ON webhooks_internal.endpoint (account) WHERE deleted_at IS NOT NULL;

-- The events whose time has not come. One that is erased meanwhile leaves its row until then.
CREATE TABLE webhooks_internal.scheduled (
  send_at timestamptz NOT NULL,
  emitted_at timestamptz NOT NULL,
  event_id text COLLATE "C" NOT NULL,
  -- From a digest of the account. The buckets take turns.
  bucket integer NOT NULL,
  -- When a relayed event was emitted at its source. Its emitted_at is when it arrived, which is unique and gives the order.
  source_time timestamptz,
  PRIMARY KEY (bucket, send_at, emitted_at)
) WITH (vacuum_truncate = off);
