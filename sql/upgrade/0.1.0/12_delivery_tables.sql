
ALTER TABLE webhooks_internal.queue ADD event_ctid tid, ADD excused smallint, ADD halved_to smallint;
ALTER TABLE webhooks_internal.event ADD retracted_at timestamptz, ADD only_endpoint integer, ADD is_scheduled boolean, ADD is_relayed boolean;
ALTER TABLE webhooks_internal.history ADD superseded boolean;

-- Writers wait while this runs. On a larger table, health asks for the indexes to be built concurrently.
DO $$
BEGIN
  IF pg_relation_size('webhooks_internal.event') <= pg_size_bytes('16 MB') THEN
    CREATE INDEX event_by_account ON webhooks_internal.event (account, id) WITH (deduplicate_items = off) WHERE account <> 'default';
    CREATE INDEX event_by_arrival ON webhooks_internal.event (account, created_at) WHERE is_relayed;
    CREATE INDEX event_by_subject_and_time ON webhooks_internal.event (subject, account, created_at) WITH (deduplicate_items = off) WHERE subject IS NOT NULL;
    DROP INDEX webhooks_internal.event_by_subject;
  ELSE
    RAISE WARNING 'the events are too many to index during the update'
      USING HINT = 'Run the statements that the check "indexes" of webhooks.health gives. They block nobody.';
  END IF;
END $$;

CREATE TABLE webhooks_internal.expired_success (
  endpoint integer NOT NULL,
  queued_at timestamptz NOT NULL,
  PRIMARY KEY (endpoint, queued_at)
);
SELECT pg_extension_config_dump('webhooks_internal.expired_success', '');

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
SELECT pg_extension_config_dump('webhooks_internal.scheduled', '');

INSERT INTO webhooks_internal.replaced_function SELECT oid FROM pg_proc WHERE pronamespace = 'webhooks'::regnamespace AND proname = 'emit';
