"""The loop on the host: batches of runs, experiments, hosts and signals."""
