"""The engine in a thread of its own, behind handles that mirror the trio API."""
