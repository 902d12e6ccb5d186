"""Running workflows. `docs/architecture.md` follows one message through these modules."""
