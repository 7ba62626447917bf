"""Which roots survive."""
