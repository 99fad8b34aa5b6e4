"""How agents compare."""
