"""Learners and teams: their pools, variation, selection, and the walk to an action."""
