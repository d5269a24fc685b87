"""Who is being served, and where."""

from collections.abc import Sequence
from dataclasses import dataclass

from chinwag.core.events import Address, Place
from chinwag.core.log import Speaker
from chinwag.core.platform import Button, Person, Platform


@dataclass(frozen=True)
class Turn:
    id: str
    asker: Person
    address: Address
    platform: Platform | None  # None in the terminal

    @property
    def place(self) -> Place:
        return self.address.place

    @property
    def speaker(self) -> Speaker:
        return Speaker(id=self.address.person_key, name=self.asker.name)


@dataclass(frozen=True)
class Answer:
    """What a command says back, in Markdown."""

    text: str
    buttons: Sequence[Button] = ()
