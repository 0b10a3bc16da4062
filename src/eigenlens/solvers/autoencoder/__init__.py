"""The autoencoder's networks, and their training."""
