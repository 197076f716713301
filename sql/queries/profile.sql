SELECT json_build_object(
  'scheme', scheme, 'header_prefix', header_prefix, 'user_agent', user_agent, 'timeout_seconds', extract(epoch FROM timeout),
  'max_redirects', max_redirects, 'retry_delay_seconds', ARRAY(SELECT extract(epoch FROM unnest(retry_delays))), 'jitter', jitter,
  'retry_statuses', retry_statuses, 'honor_retry_after', honor_retry_after, 'retry_after_shortens', retry_after_shortens,
  -- Whether the worst run of failures would.
  'pauses', webhooks_internal.pause_reason(p, true, 2147483647, '-infinity') IS NOT NULL
)::text
FROM webhooks_internal.profile p WHERE name = $1
