"""The MDP, its outcomes, labels and policies, and the readers of other formats."""
