"""Tasks from elsewhere: Gymnasium, gymnax and tables of samples."""
