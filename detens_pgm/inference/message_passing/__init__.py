"""Message passing: the reparameterisation, and the algorithms that update it."""
