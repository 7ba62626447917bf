"""Python runs this first in each process that a test starts."""

import atexit
import gc

# Importing and tracing make millions of objects that stay, and the collector keeps visiting them.
gc.set_threshold(200_000, 20, 100)
atexit.register(gc.freeze)
