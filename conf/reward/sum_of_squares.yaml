# Pick it to pay the tournament score: a power's share of the squared centre counts.
victory: 0
centres: 0
survival: 0
sum_of_squares: 1
