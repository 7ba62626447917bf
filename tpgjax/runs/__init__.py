"""The host side: devices, the training loop, and files."""
