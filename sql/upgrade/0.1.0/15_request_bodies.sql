
ALTER TABLE webhooks_internal.revision ADD template jsonb, ADD batch_size integer, ADD batch_wait interval;

INSERT INTO webhooks_internal.replaced_function VALUES
  ('webhooks_internal.revise(integer,webhooks_internal.revision,text,boolean,webhooks_internal.profile,jsonb)');
