"""Accumulators made of others: sets, groups, windows and decay."""
