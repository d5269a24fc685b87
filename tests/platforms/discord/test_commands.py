import pytest

from chinwag.core.errors import DeliveryError, RefusedError
from chinwag.core.platform import Button
from chinwag.platforms.discord import listener
from tests.support import until


async def test_commands_are_overwritten_only_when_they_differ(sim, bot, start):
    await until(lambda: sim.commands)
    await start()
    await until(lambda: sim.calls["GET /applications/{application}/commands"] == 2)
    await bot.inbox.item(await sim.command("reset", at=await sim.dm("hello")))
    assert sim.calls["register"] == 1

    sim.commands[0]["description"] = "An older summary"
    await start()
    await until(lambda: sim.calls["register"] == 2)


async def test_any_worker_answers_a_slash_command_in_private(sim, bot, start):
    sent = await sim.command("model", "fast", at=await sim.say("hello"))
    command, worker = await bot.inbox.item(sent), await start(listen=False)
    await worker.tell(command.address, "Switched.")
    await worker.tell(command.address, "Anything else?")

    assert (command.name, command.args, command.via, command.address.place.thread) == ("model", "fast", "slash", None)
    assert [(it.text, it.private) for it in sim.replies(sent)] == [("Switched.", True), ("Anything else?", True)]
    assert not sim.unanswered


async def test_a_worker_that_outruns_the_acknowledgement_still_answers(sim, bot):
    sim.refuse("acknowledge", 10062)
    sent = await sim.command("reset", at=await sim.dm("hello"))
    await until(lambda: sim.calls["acknowledge"])
    await bot.tell((await bot.inbox.item(sent)).address, "Done.")

    assert sim.screen(sent) == "Done." and not sim.unanswered


async def test_two_gateways_acknowledge_a_click_without_fuss_or_thinking(sim, bot, start, caplog):
    await start()
    question = await bot.inbox.item(await sim.say("hello"))
    await bot.tell(question.address, "Sure?", [Button("Approve", "approve", "a:b c")])
    click = await bot.inbox.item(await sim.click(sim.posted[0], "Approve", user="bo"))
    await until(lambda: sim.calls["acknowledge"] == 2)

    assert (click.name, click.args, click.via) == ("approve", "a:b c", "button")
    assert (click.address.message_id, click.address.person) == (sim.posted[0].id, sim.user_id("bo"))
    assert click.address.place.thread is None and not sim.unanswered

    await bot.tell(click.address, "That is not yours to press.")
    assert [(it.text, it.private) for it in sim.posted] == [("Sure?", False), ("That is not yours to press.", True)]
    assert not [record for record in caplog.records if record.levelname != "INFO"]


async def test_a_command_is_acknowledged_only_once_stored(sim, bot, monkeypatch):
    monkeypatch.setattr(listener, "ACKNOWLEDGE_BY", 600)
    dm = await sim.dm("hello")
    await bot.inbox.item(dm)
    bot.inbox.is_down = True
    await sim.command("reset", at=dm)
    await until(lambda: bot.inbox.refusals > 1)
    assert not sim.calls["acknowledge"]

    bot.inbox.is_down = False
    await until(lambda: sim.calls["acknowledge"])


async def test_a_command_that_has_to_wait_for_redis_keeps_its_token_alive(sim, bot, monkeypatch):
    monkeypatch.setattr(listener, "ACKNOWLEDGE_BY", 0.01)
    bot.inbox.is_down = True
    sent = await sim.command("reset", at=await sim.dm("hello"))
    await until(lambda: sim.calls["acknowledge"])

    bot.inbox.is_down = False
    assert (await bot.inbox.item(sent)).name == "reset"


async def test_a_private_answer_whose_token_ran_out_becomes_a_dm(sim, bot):
    dm = await sim.dm("hello")
    sent = await sim.command("reset", at=await sim.say("hello"))
    command = await bot.inbox.item(sent)
    await sim.expire(sent)
    await bot.tell(command.address, "You spent $3.")

    assert (sim.screen(sent), sim.screen(dm)) == ("", "You spent $3.")


async def test_a_notice_is_posted_once_through_failures_and_never_raises(sim, bot):
    sent = await sim.mention("help")
    address = (await bot.inbox.item(sent)).address
    sim.fail("post", applied=True)
    await bot.tell(address, "Here is help.")
    sim.refuse("post", 50001)
    await bot.tell(address, "And more.")

    assert sim.screen(sent) == "Here is help."


async def test_files_go_to_the_conversation_or_to_the_asker_alone(sim, bot):
    dm, sent = await sim.dm("hello"), await sim.mention("export")
    address = (await bot.inbox.item(sent)).address
    await bot.send_file(address, 'größe "1"\n.csv', b"1,2")
    await bot.send_file(address, "mine.md", b"# Hi", private=True)
    slash = await sim.command("reset", at=sent)
    await bot.send_file((await bot.inbox.item(slash)).address, "mine.json", b"{}", private=True)

    public, private = sim.replies(sent)
    assert (public.files, public.thread, public.private) == ({"größe _1__.csv": b"1,2"}, sent.id, False)
    assert (private.files, private.private) == ({"mine.json": b"{}"}, True)
    assert [it.files for it in sim.replies(dm)] == [{"mine.md": b"# Hi"}]


async def test_a_file_that_cannot_be_sent_says_why(sim, bot):
    address = (await bot.inbox.item(await sim.mention("export"))).address
    with pytest.raises(RefusedError, match="10 MB"):
        await bot.send_file(address, "big.bin", bytes(10 * 2**20 + 1))

    sim.refuse("post", 50007)
    with pytest.raises(DeliveryError, match="no DMs"):
        await bot.send_file(address, "mine.md", b"# Hi", private=True)
