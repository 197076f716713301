SELECT format('%s.%I', pronamespace::regnamespace, proname) FROM pg_proc WHERE oid = $1
