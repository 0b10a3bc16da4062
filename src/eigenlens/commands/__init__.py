"""A package per job: each runs the models and studies, and words what they found."""
