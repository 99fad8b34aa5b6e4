# Only a solo victory pays.
victory: 1
centres: 0
survival: 0
shaping: 0
