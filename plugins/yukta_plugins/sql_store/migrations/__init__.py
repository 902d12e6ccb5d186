"""The alembic environment. `upgrade` in `sqlite_file.py` runs it."""
