
ALTER TABLE webhooks_internal.revision ADD template jsonb;

INSERT INTO webhooks_internal.replaced_function VALUES
  ('webhooks_internal.revise(integer,webhooks_internal.revision,text,boolean,webhooks_internal.profile,jsonb)');
