"""What a ledger knows of a key. The numbers are stored: never change one."""

from enum import IntEnum


class State(IntEnum):
    ACCEPTED = 0  # with no hash: blanked, so due again
    IN_DOUBT = 1  # sent, with no word that it arrived
    REJECTED = 2  # still in doubt, but known to have been refused
    DISMISSED = 3  # rejected, and left alone until its values change
    RESEND = 4  # in doubt, and a person has asked for it to go again
    GONE = 5  # a removal was accepted: the key is no longer in the ledger


class Absence(IntEnum):
    PRESENT = 0
    MISSED = 1  # by one read during which the data moved
    HELD = 2  # its removal waits for a person
    DUE = 3  # its removal has been decided
