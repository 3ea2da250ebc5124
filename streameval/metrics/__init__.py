"""The metrics: each a formula over a statistic."""
