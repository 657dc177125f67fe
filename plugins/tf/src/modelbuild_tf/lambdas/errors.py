"""The one way in which rebuilding fails."""


class Unreadable(Exception):
    """A function cannot be rebuilt. The message says why, as in "it uses `SIZE`, which is not saved"."""
