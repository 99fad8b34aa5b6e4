"""The compiled batch engine. `batch.Engine` is its interface, and the other modules are its kernels."""
