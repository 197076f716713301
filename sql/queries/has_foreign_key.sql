-- A deferred one would let links outlive their row, and one that is not valid may have let them in.
SELECT true FROM pg_constraint c
WHERE contype = 'f' AND convalidated AND NOT condeferrable
  AND conrelid = $1 AND conkey = ARRAY[$2::smallint] AND confrelid = $3 AND confkey = ARRAY[$4::smallint]
  -- Its triggers must fire whenever the watch's do, also as a replica. We would not hear of a partition's being disabled.
  AND NOT EXISTS (SELECT FROM pg_class WHERE oid IN ($1, $3) AND relkind = 'p')
  AND NOT EXISTS (
    SELECT FROM pg_trigger t WHERE t.tgrelid IN ($1, $3) AND t.tgenabled <> 'O'
      AND (t.tgconstraint = c.oid OR t.tgfoid = 'webhooks_internal.capture_subscriber'::regproc))
