# Pick it for a debugger or a notebook: one process and no Ray.
ray: false
