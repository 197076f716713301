-- A stopped endpoint's rows are ended at once, whenever they are due.
SELECT h.endpoint,
  CASE WHEN (SELECT e.state FROM webhooks_internal.endpoint_status e WHERE e.key = h.endpoint) = 'active' THEN h.due_at ELSE '-infinity' END
FROM webhooks_internal.queue_head h
