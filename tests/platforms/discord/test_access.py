import asyncio

import pytest

from chinwag.config import ConfigError
from chinwag.core.errors import PlatformUnavailableError
from chinwag.core.events import Place
from chinwag.platforms.discord import directory
from chinwag.platforms.discord.diagnosis import diagnose, invite_link

DM = Place(platform="discord", workspace="dm", channel="1", is_dm=True)


def inside(server):
    return Place(platform="discord", workspace=server, channel="1")


async def test_members_of_the_owners_server_get_in_with_their_roles_in_dms_too(sim, start):
    role = sim.group_id("on-call", members=["ada"])
    worker = await start(listen=False)

    for place in (inside(sim.server_id), DM):
        ada = await worker.look_up(sim.user_id("ada"), place)
        assert (ada.name, ada.standing, ada.is_admin) == ("ada", "member", False)
        assert role in ada.groups


async def test_managers_are_admins_of_their_server_but_not_in_dms(sim, start):
    sim.group_id("mods", members=["mina"], manages_server=True)
    worker = await start(listen=False)

    for name in ("owner", "mina"):
        assert (await worker.look_up(sim.user_id(name), inside(sim.server_id))).is_admin
        assert not (await worker.look_up(sim.user_id(name), DM)).is_admin


async def test_a_stranger_who_invites_the_bot_gets_nothing_until_the_server_is_listed(sim, start):
    stranger, theirs = sim.user_id("outsider-owner"), inside(sim.other_server_id)
    worker = await start(listen=False)
    there, in_dm = await worker.look_up(stranger, theirs), await worker.look_up(stranger, DM)
    assert (there.standing, there.is_admin, there.admitted_by) == ("outsider", False, "discord.servers")
    assert (in_dm.standing, in_dm.admitted_by) == ("outsider", "access.guests")

    worker = await start(listen=False, servers=[sim.other_server_id])
    assert [(await worker.look_up(stranger, place)).standing for place in (theirs, DM)] == ["member"] * 2


@pytest.mark.parametrize(
    ("manages", "state", "role", "standing"),
    [
        (True, 2, "developer", "member"),
        (False, 2, "developer", "outsider"),
        (True, 1, "developer", "outsider"),
        (True, 2, "read_only", "outsider"),
    ],
)
async def test_a_team_admits_the_servers_that_its_developers_manage(sim, start, manages, state, role, standing):
    sim.group_id("mods", members=["mina"], manages_server=manages)
    members = [{"user": {"id": sim.user_id("mina")}, "membership_state": state, "role": role}]
    sim.application = {"team": {"owner_user_id": sim.user_id("founder"), "members": members}}
    worker = await start(listen=False)

    assert (await worker.look_up(sim.user_id("ada"), DM)).standing == standing


async def test_a_new_person_costs_one_call_however_often_they_are_asked_about(sim, start):
    worker, ada = await start(listen=False), sim.user_id("ada")
    sim.calls.clear()
    await asyncio.gather(*(worker.look_up(ada, DM) for _ in range(5)))
    await worker.look_up(ada, inside(sim.server_id))

    assert sim.calls == {"look_up": 1}


async def test_a_failed_look_up_is_not_remembered(sim, start):
    worker, ada = await start(listen=False), sim.user_id("ada")
    sim.fail("look_up", times=3)
    with pytest.raises(PlatformUnavailableError):
        await worker.look_up(ada, DM)

    assert (await worker.look_up(ada, DM)).standing == "member"


async def test_a_server_that_changes_hands_is_no_longer_admitted(sim, start, monkeypatch):
    monkeypatch.setattr(directory, "FRESH_SECONDS", 0)
    worker, ada = await start(listen=False), sim.user_id("ada")
    assert (await worker.look_up(ada, DM)).standing == "member"

    sim.servers[sim.server_id] = sim.user_id("buyer")
    await asyncio.sleep(0.01)
    assert (await worker.look_up(ada, DM)).standing == "outsider"


async def test_many_strangers_servers_cost_a_bounded_number_of_calls(sim, start, caplog):
    sim.servers |= {sim.new_id(): sim.user_id("outsider") for _ in range(500)}
    worker = await start(listen=False)

    assert (await worker.look_up(sim.user_id("ada"), DM)).standing == "member"
    assert sim.calls.total() < 3 * directory.MOST_SERVERS and "discord.servers" in caplog.text


async def test_a_wrong_token_is_named_with_its_fix_and_never_shown(sim, start, configure):
    with pytest.raises(ConfigError, match=r"DISCORD_BOT_TOKEN.*Reset Token") as raised:
        await start(token="hunter2")

    assert "hunter2" not in str(raised.value)
    assert await diagnose(configure(token="hunter2")) == [("Discord token", str(raised.value))]
    assert set(sim.violations) == {"a call with a bad token"}
    sim.violations.clear()


async def test_a_sound_set_up_has_no_problems(configure):
    assert [problem for _, problem in await diagnose(configure())] == [None] * 4


async def test_each_problem_comes_with_its_fix(sim, configure):
    sim.message_content = False
    sim.application = {"interactions_endpoint_url": "https://example.com/hook"}
    del sim.servers[sim.server_id]
    token, intent, endpoint, servers = (problem for _, problem in await diagnose(configure()))

    assert token is None and "turn on Bot > Message Content Intent" in intent and "clear it" in endpoint
    assert await invite_link(configure()) in servers and sim.bot_id in servers
    assert "not in 123" in (await diagnose(configure(servers=["123"])))[-1][1]


async def test_a_crowd_is_looked_up_at_the_pace_that_discords_headers_give(sim, start):
    sim.look_up_window = 3, 0.3
    worker = await start(listen=False)
    people = await asyncio.gather(*(worker.look_up(sim.user_id(f"person{n}"), DM) for n in range(18)))

    assert [person.standing for person in people] == ["member"] * 18
