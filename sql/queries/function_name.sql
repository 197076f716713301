SELECT format('%s.%I', pronamespace::regnamespace, proname) FROM pg_proc
WHERE oid = $1 AND prokind = 'f' AND NOT proretset AND prorettype <> 'void'::regtype
