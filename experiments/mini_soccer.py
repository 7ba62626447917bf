"""Evolved against hand-coded features in Mini-soccer (Mahjourian and Stone)."""

from comparison import compare

compare("mini-soccer", __doc__)
