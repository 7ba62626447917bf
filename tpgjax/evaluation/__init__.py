"""Evaluators, which have a population play its episodes, and the scoring of one policy."""
