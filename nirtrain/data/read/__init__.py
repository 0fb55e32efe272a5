"""The first stage: files and objects become columns of cells, or arrays. Nothing is learnt."""
