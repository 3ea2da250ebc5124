"""The adaptive score histogram. `docs/histogram.md` explains how it works."""
