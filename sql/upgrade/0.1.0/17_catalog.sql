
ALTER TABLE webhooks_internal.event_type ADD example json, ADD schema jsonb;

INSERT INTO webhooks_internal.replaced_function
VALUES ('webhooks.define_event_type(text,text,text,boolean,boolean,jsonb)'), ('webhooks.test_endpoint(text,text)'),
  ('webhooks_internal.send_test(integer,boolean,text,text,text)');
