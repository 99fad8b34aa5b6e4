# The weights of RewardConfig.
{}
