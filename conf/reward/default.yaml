# Pick it unless you study rewards: centres as they are won, and a mixed outcome.
{}
