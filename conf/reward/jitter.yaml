# Pick it to vary the outcome's weights by up to a half either way in each game.
jitter: 0.5
