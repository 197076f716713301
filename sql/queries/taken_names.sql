SELECT problem, hint FROM webhooks_internal.taken_name WHERE relation = ANY ($1) OR schema_name = $2
