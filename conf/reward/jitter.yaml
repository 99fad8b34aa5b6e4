# The default weights, each scaled by up to a half either way in each game.
jitter: 0.5
