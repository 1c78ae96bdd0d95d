"""Reading the result of `index --json`."""


def changed(result, action):
    """The wheels that were added, removed, yanked or unyanked."""
    return [change["wheel"] for change in result.json["changes"] if change["action"] == action]
