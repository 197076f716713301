
INSERT INTO webhooks_internal.replaced_function VALUES ('webhooks.mute()');
