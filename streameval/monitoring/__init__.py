"""Production monitoring: the join of predictions with late labels, drift and alerts."""
