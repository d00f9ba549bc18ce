"""What a reader makes of a stream."""


def values(handle, name="out"):
    return [chunk.value for chunk in handle.stream(name)]


def shown(chunks):
    """The values that are left once those of the tries that were cut short are discarded."""
    kept = {}
    for chunk in chunks:
        assert chunk.restart == bool(chunk.discards)
        for position in chunk.discards:
            kept.pop(position, None)
        kept[chunk.position] = chunk.value
    return list(kept.values())
