# yaml-language-server: $schema=./docs/reference/config.schema.json
# `chinwag init` writes a short config.yaml. Take from here what else you need; docs/reference/settings.md has every key.
# Tokens and keys go in .env; ${NAME} brings one into any value. See docs/configuration.md.

llm:
  model: openai/gpt-5.4-mini # any litellm name; its key comes from the usual variable, here OPENAI_API_KEY
  # api_base: http://127.0.0.1:8000/v1
  # api_key: ${MY_PROXY_KEY}
  # context_window: 128000 # only where litellm does not know the model
  # fallbacks: # tried in order when the first one fails
  #   - model: anthropic/claude-sonnet-5-5
  # models: # what agents and the `model` command may choose
  #   - model: gemini/gemini-flash-latest

agent:
  name: chinwag
  # system_prompt: You are the platform team's assistant. Be brief.

# agents:
#   support:
#     system_prompt: You answer questions about our product.
#     model: gemini/gemini-flash-latest
#     tools: [recall, "shop*"]

# channels: # by id
#   C012ABCDEF: {agent: support, require_mention: false}

# mcp_servers: # a `mcpServers` block pasted from another client works too
#   shop:
#     command: uvx
#     args: [mcp-server-sqlite, --db-path, shop.db]
#     read_only: [read_query, list_tables, describe_table] # these run without approval
#   wiki:
#     url: https://wiki.example.com/mcp
#     headers: {Authorization: "Bearer ${WIKI_TOKEN}"}

# access: # members get in, and guests and outsiders do not, unless you say otherwise
#   admins: [U012ABCDEF]
#   deny: {channels: [C034GHIJKL]}

limits: # these are the defaults; `null` lifts a spending cap
  user_messages_per_minute: 30
  user_daily_usd: 10
  total_daily_usd: 100

# retention_days: 90 # idle sessions are kept for good unless this is set
