"""Policies as formulas, C and DOT."""
