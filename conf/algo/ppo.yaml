# Pick it for the board net: it learns fastest.
name: ppo
