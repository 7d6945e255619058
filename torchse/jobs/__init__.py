"""`torchse enhance`: planning, running and resuming a job on files."""
