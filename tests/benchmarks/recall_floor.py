"""An MCP server that does no work: it repeats recorded results, so a call to it shows the client's own cost.

python recall_floor.py RESULTS.json
"""

import json
import sys
from pathlib import Path


def main() -> None:
    results = json.loads(Path(sys.argv[1]).read_bytes())
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in results]
    listing = {"tools": tools, "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    encoded = {name: json.dumps(result) for name, result in {**results, None: listing}.items()}
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            result = encoded[request["params"].get("name")]
            print(f'{{"jsonrpc":"2.0","id":{json.dumps(request["id"])},"result":{result}}}', flush=True)


if __name__ == "__main__":
    main()
