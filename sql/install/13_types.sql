
CREATE TYPE webhooks.new_endpoint AS (id text, secret text);

CREATE TYPE webhooks.test_result AS (success boolean, event_id text, delivery_id text, http_status integer, duration_ms integer,
  error text, response_excerpt text, reachable boolean, reachable_detail text);

-- What the worker has counted for an endpoint since its last write.
CREATE TYPE webhooks_internal.new_counts AS (endpoint integer, successes integer, failures integer, failure_streak integer,
  total_ms bigint, max_ms bigint, last_error text, gone boolean, dead text[], dead_count integer);

CREATE TYPE webhooks_internal.retention_place AS (endpoint integer, rank integer, after timestamptz);

CREATE TYPE webhooks_internal.check_result AS (name text, ok boolean, detail text, hint text);
