# No logger. metrics.json is still written.
