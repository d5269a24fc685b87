"""The commands that connect to Slack and Discord."""

from contextlib import nullcontext

import click

from chinwag.cli.startup import config_option, load_config, run, with_model


@click.command()
@click.option("--require-redis", is_flag=True, help="Refuse to start without REDIS_URL, where the disk is not kept.")
@config_option
def serve(require_redis: bool) -> None:
    """Run the gateway and a worker in one process."""
    _serve({"gateway", "worker"}, require_redis)


@click.command()
@config_option
def gateway() -> None:
    """Receive Slack's and Discord's events, and queue them in Redis."""
    _serve({"gateway"})


@click.command()
@config_option
def worker() -> None:
    """Answer the messages that gateways have queued."""
    _serve({"worker"})


def _serve(roles: set[str], require_redis: bool = True) -> None:
    import logging

    config = load_config()
    if require_redis and not config.env.redis_url:
        raise click.ClickException(
            "REDIS_URL is not set. Set it to a Redis or Valkey that every process can reach and that keeps its data, "
            "such as redis://HOST:6379. Only a plain `chinwag serve` or `chinwag chat` starts a server of its own."
        )
    if not config.env.has_platform:
        raise click.ClickException(
            "No platform is on. Set SLACK_BOT_TOKEN or DISCORD_BOT_TOKEN; `chinwag init` shows how to get them."
        )
    from chinwag.service import logs, main

    logs.set_up(config.env.log_level)
    for notice in config.notices:
        logging.getLogger(__name__).info(notice)

    async def start() -> None:
        async with with_model(config) if "worker" in roles else nullcontext(config) as ready:
            await main.run(ready, roles)

    run(start())
