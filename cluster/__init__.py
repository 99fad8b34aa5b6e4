"""Training on Ray: the driver, local start-up, sweeps, monitoring, AWS and the checks of `detente doctor`."""
