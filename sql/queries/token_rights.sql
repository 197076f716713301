SELECT class = 'pg_proc'::regclass, object, bool_or(is_listed), bool_or(is_listed AND needs = 'edit')
FROM webhooks_internal.token_object
WHERE (for_accounts OR NOT $1) AND (needs IN ('nothing', $2) OR ($2 = 'manage' AND (needs <> 'emit' OR NOT $1)))
GROUP BY class, object
