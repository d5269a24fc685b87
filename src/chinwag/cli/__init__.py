"""The command line and the terminal frontend."""
