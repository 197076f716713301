
-- Databases without the extension, whose events a relay brings here.

CREATE TABLE webhooks_internal.source (
  name text COLLATE "C" PRIMARY KEY,
  -- A null in these two admits all.
  accounts text[],
  login text,
  -- Which database it is, from the first contact on.
  identity jsonb,
  -- The last other database that a relay brought under this name.
  candidate jsonb,
  candidate_seen_at timestamptz
);

-- One row for each source. Every change raises step, so a relay that has lost the lease cannot name the row, and one
-- that holds it finds the row without passing the old versions that an open snapshot keeps.
CREATE TABLE webhooks_internal.source_progress (
  source text COLLATE "C" NOT NULL,
  step bigint NOT NULL DEFAULT 0,
  relay text,
  lease interval,
  lease_until timestamptz,
  heard_at timestamptz,
  lag interval,
  set_aside bigint,
  relayed bigint NOT NULL DEFAULT 0,
  -- The last batch, which may still be in the source's outbox.
  numbers bigint[] NOT NULL DEFAULT '{}',
  ids text[] NOT NULL DEFAULT '{}',
  reasons text[] NOT NULL DEFAULT '{}',
  PRIMARY KEY (source, step)
) WITH (vacuum_truncate = off);
-- A batch is replaced within moments, so compressing it would be wasted.
ALTER TABLE webhooks_internal.source_progress ALTER numbers SET STORAGE EXTERNAL, ALTER ids SET STORAGE EXTERNAL;

SELECT pg_extension_config_dump('webhooks_internal.source', '');
SELECT pg_extension_config_dump('webhooks_internal.source_progress', '');

CREATE TYPE webhooks.source_claim AS (outcome text, step bigint, numbers bigint[], ids text[], reasons text[]);
