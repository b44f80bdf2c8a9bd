"""The driver's exception type."""


class DriverFault(Exception):
    """A reason to stop or to refuse a request.

    Attributes:
        code: machine-readable cause, such as `stale_joints`. The message is for the operator.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
