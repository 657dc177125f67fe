"""What the installed plugins offer, described for people and for editors."""
