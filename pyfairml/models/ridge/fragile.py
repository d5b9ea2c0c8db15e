"""Going."""


def fragile_notes(*_: object) -> tuple[()]:
    return ()
