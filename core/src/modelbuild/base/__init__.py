"""What every layer needs. The short path uses it, so it imports only what Python has loaded at start-up."""
