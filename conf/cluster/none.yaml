# One process and no Ray, for a debugger or a notebook.
ray: false
