from chinwag.core.errors import LeaseLostError


class Ledger:
    """One that is kept in memory, for replies written outside any worker."""

    def __init__(self, key="reply", state=None, inherited=False):
        self.key, self.state, self.inherited = key, state, inherited
        self.is_fresh, self.late, self.inline = True, [], []

    def taken_over(self):
        self.is_fresh = False
        return Ledger(self.key, self.state, inherited=True)

    async def hold(self):
        if not self.is_fresh:
            raise LeaseLostError

    async def save(self, state):
        await self.hold()
        self.state = state

    async def posted_inline(self, message_id):
        self.inline.append(message_id)

    async def landed_late(self, stray):
        self.late.append(stray)
