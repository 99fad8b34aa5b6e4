# Pick it with press: it adds the levels of validity and diplomacy.
shaping: 0.3
game: 0.4
validity: 0.1
diplomacy: 0.2
