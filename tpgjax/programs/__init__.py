"""Linear programs: instruction sets, mutation, and lowering to a tape."""
