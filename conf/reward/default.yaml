# Pick it unless you study rewards: centres as they are won, and a mixed outcome.
game: 0.1 # the last year's outcome is mostly noise to a net that does not see the year
