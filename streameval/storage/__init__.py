"""The state format. `docs/format.md` describes it."""
