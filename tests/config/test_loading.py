import json
import os
from importlib.metadata import distribution
from pathlib import Path

import pytest

from chinwag.config import Config, ConfigError
from chinwag.config.loading import DEFAULT_MODELS

EXAMPLE = Path(__file__).parents[2] / "config.example.yaml"
SECRET = "sk-0123456789abcdefghijklmnopqrstuvwxyz"


@pytest.fixture(autouse=True)
def clean_slate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path / "home")})


def load(yaml=None, dotenv=None, **variables):
    for name, text in {"config.yaml": yaml, ".env": dotenv}.items():
        if text is not None:
            Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    os.environ.update(variables)
    return Config.load()


def refusal(*args, **variables):
    with pytest.raises(ConfigError) as caught:
        load(*args, **variables)
    assert SECRET not in str(caught.value)
    return str(caught.value)


def test_nothing_needs_to_be_configured(tmp_path):
    config = load()
    assert (config.llm.model, config.env.metrics_port, config.env.has_platform) == ("", None, False)
    assert config.env.chinwag_data_dir.is_relative_to(tmp_path / "home")


def test_the_example_holds_the_defaults_and_its_commented_settings_work():
    assert Config.load(EXAMPLE).limits == Config().limits
    text = EXAMPLE.read_text().partition("\n\n")[2]
    everything = "\n".join(
        line.replace("# ", "", 1) if line.lstrip().startswith("#") else line for line in text.splitlines()
    )
    config = load(everything, MY_PROXY_KEY="a", WIKI_TOKEN="b")
    assert config.channels["C012ABCDEF"].agent == config.agents["support"].name == "support"


def test_a_byte_order_mark_crlf_and_quotes_change_nothing():
    clean = load("prefix: '?'\nagent:\n  system_prompt: |\n    é\n    b\n", "DISCORD_BOT_TOKEN=abc\nPORT=81\n")
    del os.environ["DISCORD_BOT_TOKEN"], os.environ["PORT"]
    saved = load(
        '\ufeffprefix: "?"\r\nagent:\r\n  system_prompt: |\r\n    é\r\n    b\r\n',
        "\ufeffDISCORD_BOT_TOKEN=\"abc\" \r\n\r\nexport PORT = '81' # note\r\nREDIS_URL=\r\n",
    )
    assert saved == clean


@pytest.mark.parametrize(
    "text", ["", "# only a comment\n", "llm:\nlimits:\naccess:\n  allow:\n", "llm: null\nagents: ~"]
)
def test_empty_files_and_sections_keep_the_defaults(text):
    assert load(text).model_dump() == Config().model_dump()


def test_only_an_explicit_null_lifts_a_cap():
    limits = load("limits:\n  user_daily_usd:\n  total_daily_usd: null\n").limits
    assert (limits.user_daily_usd, limits.total_daily_usd) == (10, None)


@pytest.mark.parametrize("written", ['"abc"', "'abc'", "abc \r", "abc # note", '"abc"  # note'])
def test_variables_lose_the_wrapping_that_docker_leaves_on_them(written):
    assert load(DISCORD_BOT_TOKEN=written, OPENAI_API_KEY=written).env.discord_bot_token.get_secret_value() == "abc"
    assert os.environ["OPENAI_API_KEY"] == "abc"


def test_a_hash_inside_a_password_is_kept():
    assert load(dotenv="REDIS_URL=redis://:a#b@db # note").env.redis_url.get_secret_value() == "redis://:a#b@db"


def test_dotenv_reaches_the_environment_but_does_not_override_it():
    assert load(dotenv="PORT=1\nAWS_REGION=eu-west-1", PORT="2").env.port == 2
    assert os.environ["AWS_REGION"] == "eu-west-1"


def test_references_work_in_any_value_and_stay_text():
    config = load(
        "llm: {model: a/b, api_key: ${KEY}, params: {temperature: ${HEAT}, user: '${HEAT}'}}\n"
        "limits: {user_daily_usd: ${CAP:-3}}\n"
        "mcp_servers: {shop: {command: x, args: [--key, ${KEY}, 'x${ODD}', $${HOME}]}}\n"
        "# ${UNSET}\n",
        KEY="007",
        HEAT="0.50",
        ODD="a: [b]${KEY}",
    )
    assert config.llm.api_key.get_secret_value() == "007"
    assert config.llm.params == {"temperature": 0.5, "user": "0.50"}
    assert config.limits.user_daily_usd == 3
    assert config.mcp_servers["shop"].args == ["--key", "007", "xa: [b]${KEY}", "${HOME}"]


def test_text_that_looks_like_a_number_or_a_date_is_kept_as_written():
    config = load(
        "llm: {model: a/b, tools: no, params: {api_version: 2024-10-21, stream: False}}\n"
        "mcpServers: {shop: {command: uvx, args: [--python, 3.10, 0123, no]}}"
    )
    assert (config.llm.tools, config.llm.params) == (False, {"api_version": "2024-10-21", "stream": False})
    assert config.mcp_servers["shop"].args == ["--python", "3.10", "0123", "no"]


def test_anchors_share_settings():
    agents = load("agents:\n  a: &a {max_steps: 3, tools: x}\n  b:\n    <<: *a\n    max_steps: 4\n").agents
    assert (agents["b"].name, agents["b"].max_steps, agents["b"].tools) == ("b", 4, ["x"])


@pytest.mark.parametrize("form", ["{}", '"{}"', "[{}]", "['{}']"])
def test_an_id_means_the_same_however_it_is_written(form):
    id = "1234567890123456789"
    config = load(f"discord:\n  servers: {form.format(id)}\nchannels:\n  {id}: {{reply: inline}}")
    assert config.discord.servers == list(config.channels) == [id]


@pytest.mark.parametrize(
    ("yaml", "expected"),
    [
        ("discord: {servers: 1.2e+18}", "discord.servers.0: This id was rounded"),
        ("discord: {servers: ['1.2E18']}", "This id was rounded"),
        ("channels:\n  1.2e+18: {}", "line 2: channels.1.2e+18: This id was rounded"),
        ("access: {deny: {channels: ['#general']}}", "not a name or a mention"),
        ("access:\n  admins:\n    - #nobody\n", "should be one id"),
        ("access:\n  admins: U1, U2", "should be one id"),
        ("limts: {}", "line 1: limts: Unknown key. Did you mean limits?"),
        (f"llm:\n  model: a/b\n  apikey: {SECRET}", "line 3: llm.apikey: Unknown key. Did you mean api_key?"),
        ("mcpServers: {a: {command: x, arg: []}}", "Did you mean args?"),
        ("limits:\nuser_daily_usd: 5", "Did you mean limits.user_daily_usd?"),
        (f"slack: {{bot_token: {SECRET}}}", "goes in .env"),
        ("env: {port: 1}", "go in .env"),
        (f"llm: {{model: a/b, api_key:{SECRET} : 1}}", "Unknown key"),
        (f"llm:\n  model: a/b\n api_key: {SECRET}", "line 3: This is not valid YAML"),
        (f'prefix: x\nllm:\n  api_key: "{SECRET}\n\n', "starts on line 3"),
        (f"llm:\n  api_key: *{SECRET}", "line 2: This is not valid YAML"),
        (f"llm:\n  api_key: !{SECRET}", "put quotes around"),
        ("llm:\n\tmodel: a/b", "line 2: This is not valid YAML"),
        ("prefix: a\nlimits: {}\nprefix: b", "line 3: prefix: This is also set on line 1"),
        (f"llm: {SECRET}", "`key: value` lines"),
        (SECRET, "`key: value` lines"),
        ("a: &a [*a]", "its own anchor"),
        ("prefix: a".encode("utf-16"), "UTF-8"),
        ("llm:\n  api_key: ${NOPE}", "line 2: llm.api_key: NOPE is not set"),
        ("llm: {api_base: 'http://localhost:1'}", "Name the model"),
        ("limits:\n  user_daily_usd: -1", "line 2: limits.user_daily_usd: This should be greater than or equal to 0"),
        ("limits: {user_daily_usd: nan}", "finite"),
        ("agents: {support: {}}\nchannels: {C1: {agent: suport}}", "use one of: chinwag, support"),
        ("llm: {model: a/b}\nagents: {x: {model: a/c}}", "Add it to llm.models"),
        ("agents: {chinwag: {}}", "Rename one"),
    ],
)
def test_a_mistake_in_the_file_is_named_with_its_fix(yaml, expected):
    message = refusal(yaml)
    assert message.startswith("config.yaml") and expected in message


@pytest.mark.parametrize(
    ("name", "value"),
    [("PORT", SECRET), ("SLACK_BOT_TOKEN", f'"{SECRET}'), ("LOG_LEVEL", "loud"), ("SLACK_API_URL", SECRET)],
)
def test_a_bad_variable_is_named_but_not_shown(name, value):
    assert refusal(**{name: value}).startswith(f"{name}: ")


def test_a_broken_dotenv_line_is_named():
    assert refusal(None, f"PORT=1\n\nSLACK_BOT_TOKEN {SECRET}\n").startswith(".env, line 3")


def test_a_file_that_would_be_overlooked_is_refused():
    Path("config.yml").write_text("access: {allow: {people: U1}}")
    assert "Rename it" in refusal()
    assert "Cannot read gone.yaml" in refusal(CHINWAG_CONFIG="gone.yaml")


def test_dotenv_and_skills_are_found_beside_a_named_file():
    Path("etc").mkdir()
    Path("etc/.env").write_text("PORT=81")
    Path("etc/bot.yaml").write_text("agent: {skills: skills}")
    config = Config.load("etc/bot.yaml")
    assert (config.env.port, config.agent.skills) == (81, [Path("etc/skills")])


def test_a_providers_key_picks_a_model_and_says_so():
    config = load(dotenv=f"GEMINI_API_KEY={SECRET}")
    assert config.llm.model.startswith("gemini/") and config.llm.model in config.notices[0]
    assert load("llm: {model: a/b}").notices == []


def test_every_model_that_may_be_picked_has_a_price_and_takes_tools():
    prices = distribution("litellm").locate_file("litellm/model_prices_and_context_window_backup.json")
    known = json.loads(prices.read_bytes())
    for model in DEFAULT_MODELS.values():
        entry = known.get(model) or known[model.partition("/")[2]]
        assert entry["litellm_provider"] == model.partition("/")[0]
        assert entry["supports_function_calling"] and entry["input_cost_per_token"]


def test_the_model_variable_never_sends_one_providers_key_to_another():
    yaml = f"llm: {{model: openai/a, api_key: {SECRET}, retries: 7}}"
    assert load(yaml, CHINWAG_MODEL="openai/b").llm.api_key
    llm = load(yaml, CHINWAG_MODEL="groq/b").llm
    assert (llm.model, llm.api_key, llm.retries) == ("groq/b", None, 7)
