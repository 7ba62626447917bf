"""Evolved against hand-coded features in Knight Joust (Mahjourian and Stone)."""

from comparison import compare

compare("knight-joust", __doc__)
