# Pick it to pay for the final lead in centres over the largest rival.
victory: 0
centres: 0
survival: 0
margin: 1
