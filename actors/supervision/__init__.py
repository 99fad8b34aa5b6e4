"""The driver's side of each kind of actor: it places them, and replaces any that is lost."""
