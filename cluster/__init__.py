"""The command line, the driver and local start-up."""
