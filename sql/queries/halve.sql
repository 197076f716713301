UPDATE webhooks_internal.queue q SET halved_to = o.size FROM (SELECT unnest($1), unnest($2)) AS o (id, size) WHERE q.id = o.id
