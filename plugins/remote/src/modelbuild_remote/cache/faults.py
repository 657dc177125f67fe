"""What can be wrong with a server. A message follows its name, and quotes nothing that it sent."""


class Fault(Exception):
    pass


class Unusable(Fault):
    """There is no point in asking this server again."""


class Temporary(Unusable):
    """Another try may work, after the seconds that the server asked for."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ResultRefused(Fault):
    """It will not take one result, as when a file is too large. It may take others."""


class UploadRefused(Fault):
    """It will not take uploads, but may still serve."""


class Damaged(Fault):
    """One entry or file is wrong. Others may be right, and an upload can mend this one."""
