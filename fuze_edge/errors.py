"""The one exception the product raises."""


class FuzeError(Exception):
    """A refusal. The message names the cause and the way out, and nothing was changed."""
