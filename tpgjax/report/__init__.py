"""Policies shown to people."""
