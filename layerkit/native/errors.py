"""What can go wrong before native code runs."""


class DeviceUnavailableError(RuntimeError):
    """Something that a device needs is missing. The message says what, and what to do."""


class CompileError(RuntimeError):
    """Native code does not compile. The message is the compiler's, at the source's own lines."""
