"""What `detente bench` runs: speed beside peers, and the capacity of a cluster's parts."""
