"""An MCP server on stdio that lists, one to a page, whatever FOLDER/tools.json holds, and logs to FOLDER/calls.

It is written without the SDK so that it starts at once, and can offer what the SDK would not let it.
"""

import json
import os
import sys
import threading
import time
from pathlib import Path

folder = Path(sys.argv[1])
writing = threading.Lock()


def send(**message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def wait_for(name):
    while not (folder / name).exists():
        time.sleep(0.01)


def call(params):
    with writing, open(folder / "calls", "a") as calls:
        print(json.dumps(params), file=calls)
    arguments = params["arguments"]
    if (folder / "crash").exists():
        (folder / "crash").unlink()
        os._exit(1)
    if "wait_for" in arguments:
        wait_for(arguments["wait_for"])
    if "print" in arguments:
        print(arguments["print"], flush=True)
    if "announce" in arguments:
        send(method="notifications/tools/list_changed")
    text = json.dumps(dict(os.environ)) if "env" in arguments else f"{params['name']} at {folder.name}"
    return arguments.get("result", {"content": [{"type": "text", "text": text}]})


def answer(request):
    params = request.get("params") or {}
    if request["method"] == "initialize":
        wait_for("tools.json")
        about = {"name": "test", "version": "1"}
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    elif request["method"] == "tools/list":
        tools, at = json.loads((folder / "tools.json").read_text()), int(params.get("cursor") or 0)
        result = {"tools": tools[at : at + 1]} | ({"nextCursor": str(at + 1)} if tools[at + 1 :] else {})
    elif request["method"] == "tools/call":
        result = call(params)
    else:
        return send(id=request["id"], error={"code": -32601, "message": "Method not found"})
    return send(id=request["id"], result=result)


if (folder / "broken").exists():
    sys.exit(f"No database at {os.environ.get('DATABASE')}")
for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        threading.Thread(target=answer, args=(request,), daemon=True).start()
