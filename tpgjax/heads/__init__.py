"""From a graph to an action."""
