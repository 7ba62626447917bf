"""Tile-coded features and their evolution (Mahjourian and Stone)."""
