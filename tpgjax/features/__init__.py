"""Tile-coded features, Sarsa(λ) on them, and their evolution (Mahjourian and Stone)."""
