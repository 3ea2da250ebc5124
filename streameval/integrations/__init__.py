"""Adapters for other libraries. Each module imports its own library, so none is needed until it is used."""
