# Pick it to pay for a solo victory alone.
victory: 1
centres: 0
survival: 0
shaping: 0
