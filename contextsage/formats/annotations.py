"""Names what a reader of logs notes in a message's `additional_kwargs`.

No digest covers these notes, so a later release may judge better and still match the records.
"""

HARNESS_KEY = "contextsage_harness"
"""This marks a message in the user's role that a program wrote. It counts as the system's."""
SPOKEN_KEY = "contextsage_spoken"
"""This lists the spans of the message's text that the user wrote, if they are known."""
BACKGROUND_KEY = "contextsage_background"
"""This lists texts that the model had outside the messages, and which are no inventions."""
ORDINAL_KEY = "contextsage_ordinal"
"""This gives the message's place in the whole conversation."""
