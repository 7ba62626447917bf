"""The classic control tasks, with Gymnasium's rules."""
