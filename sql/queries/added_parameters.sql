-- The types of the parameters that follow the given ones, if just one of our functions starts with those.
WITH longer AS (
  SELECT ARRAY(SELECT unnest(proargtypes) OFFSET cardinality($2)) AS added FROM pg_proc
  WHERE pronamespace = 'webhooks'::regnamespace AND proname = $1::name AND ARRAY(SELECT unnest(proargtypes) LIMIT cardinality($2)) = $2
)
SELECT unnest(added) FROM longer WHERE (SELECT count(*) FROM longer) = 1
