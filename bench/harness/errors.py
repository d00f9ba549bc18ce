"""The ways in which a measurement ends without a figure."""


class Skipped(Exception):
    """The peer lacks what the workload measures."""


class Invalid(Exception):
    """Something went wrong, so no figure could be trusted."""


def require(condition, message):
    if not condition:
        raise Invalid(message)
