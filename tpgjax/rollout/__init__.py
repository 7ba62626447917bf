"""Playing many policies for many episodes."""
