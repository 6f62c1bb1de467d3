"""Back ends that hand the problem to another solver, and brute force as a reference."""
