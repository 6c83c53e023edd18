"""The learner's parts, the Model, and the invariance checks."""
