"""Policy files, configs, checkpoints and run folders."""
