-- Rows that are not due yet come too: the first of them says when to look again.
SELECT q.* FROM (SELECT unnest($1), unnest($2), unnest($3)) AS wanted (endpoint, floor, depth), LATERAL (
  SELECT q.endpoint, q.id, q.event_id, q.created_at, q.due_at, q.lane, q.revision, q.epoch, q.size,
    q.attempts, q.envelope, NOT q.xmax = 0, NULL::smallint, q.ctid, NULL::tid
  FROM webhooks_internal.queue q
  WHERE q.endpoint = wanted.endpoint AND q.due_at >= wanted.floor
  ORDER BY q.due_at FETCH FIRST (wanted.depth) ROWS WITH TIES
) q
