"""Learners and teams: their pools, their variation, and the walk to an action."""
