"""Builds shared by a team: an HTTP cache, and an executor on Dask."""

from modelbuild_remote.logins import netrc_login

__all__ = ["netrc_login"]
