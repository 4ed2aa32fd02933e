"""Compares what two versions read from the same stored data."""


def find_losses(old, new, path=""):
    """Lists the places where the new JSON value differs from the old, other than by new fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        losses = [f"{path}/{key} is gone" for key in old if key not in new]
        shared = [key for key in old if key in new]
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            return [f"{path} had {len(old)} items and has {len(new)}"]
        losses, shared = [], range(len(old))
    else:
        return [] if old == new else [f"{path} was {old!r:.200} and is {new!r:.200}"]
    for key in shared:
        losses += find_losses(old[key], new[key], f"{path}/{key}")
    return losses
