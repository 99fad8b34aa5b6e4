# Pick it to imitate the players of `warm_start.games`, or `algo.teacher`, and nothing more.
name: imitate
