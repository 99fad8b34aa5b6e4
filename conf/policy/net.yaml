# Pick it for speed and strength: a small graph net.
name: net
