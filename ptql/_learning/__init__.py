"""The learners: runs and ensembles on an MDP, and agents in a loop of the user's."""
