"""A run's Ray actors, which are thin shells around logic that needs no Ray, and the driver's supervision of them."""
