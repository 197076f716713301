
ALTER TABLE webhooks_internal.queue ADD excused smallint;
