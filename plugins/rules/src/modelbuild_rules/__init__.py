"""The rules that are not models: fetch, command and bundle."""
