"""What a workflow is: its records, the Python builder, and validation."""
