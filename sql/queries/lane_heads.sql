SELECT q.* FROM (SELECT unnest($1), unnest($2), unnest($3), unnest($4)) AS wanted (endpoint, lane, floor, depth), LATERAL (
  SELECT q.endpoint, q.id, q.event_id, q.created_at, q.due_at, q.lane, q.revision, q.epoch, q.size,
    q.attempts - coalesce(q.excused, '0'), q.envelope, NOT q.xmax = 0, q.halved_to, q.ctid, q.event_ctid
  FROM webhooks_internal.queue q
  WHERE q.endpoint = wanted.endpoint AND q.lane = wanted.lane AND q.created_at >= wanted.floor
  ORDER BY q.created_at LIMIT wanted.depth
) q
