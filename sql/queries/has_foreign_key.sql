-- A deferred one would let links outlive their row, and one that is not valid may have let them in.
SELECT true FROM pg_constraint
WHERE contype = 'f' AND convalidated AND NOT condeferrable
  AND conrelid = $1 AND conkey = ARRAY[$2::smallint] AND confrelid = $3 AND confkey = ARRAY[$4::smallint]
