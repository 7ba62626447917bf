"""Finished policies: their agents, prediction and pruning."""
