"""Tasks from elsewhere: Gymnasium, gymnax, MJX and tables of samples."""
