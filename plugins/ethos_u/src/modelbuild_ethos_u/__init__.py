"""The backend for Arm's Ethos-U NPUs."""
