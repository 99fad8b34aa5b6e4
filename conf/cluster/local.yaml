# Pick it for one machine, or a Ray cluster where any node may run any actor.
{}
