"""The recipes behind the manual's figures. They run from a checkout, and are not in the wheel."""
