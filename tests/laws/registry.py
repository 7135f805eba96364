from functools import partial

LAWS = {}


def law(*cases):
    """Register a function of a seed, or of a case and a seed."""

    def register(function):
        for case in cases:
            LAWS[f"{function.__name__}[{case}]"] = partial(function, case)
        if not cases:
            LAWS[function.__name__] = function
        return function

    return register
