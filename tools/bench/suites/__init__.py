"""One module a suite, each with `races(setup) -> Iterator[Result]`."""
