SELECT set_config(name, value, false) FROM webhooks_internal.planner_setting
