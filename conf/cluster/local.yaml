# The defaults of ClusterConfig: any node may run any actor.
{}
