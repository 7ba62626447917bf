"""Evolved against hand-coded features in Keepaway (Mahjourian and Stone)."""

from comparison import compare

compare("keepaway", __doc__)
