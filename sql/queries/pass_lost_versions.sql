-- The last primary may have given out versions that never arrived here. It gave out less than one a microsecond, so the
-- clock is above them. If that is behind the clock that lifted them last, the added million is what passes them.
SELECT setval('webhooks_internal.state_version', greatest(v.last_value + 1000000, $1)), setval('webhooks_internal.versioned_timeline', t.id)
FROM webhooks_internal.state_version v, webhooks_internal.timeline t, webhooks_internal.versioned_timeline drawn
WHERE drawn.last_value <> t.id
