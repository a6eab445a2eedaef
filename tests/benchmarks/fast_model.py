"""A model server that costs little, so that it does not decide a race. It runs as a process of its own.

The model's name is its delay in seconds. It calls `current_time` once if it is offered, then answers.
A prompt that starts with `at=<Unix time>` has its time to arrival recorded.
"""

import asyncio
import json
import sys
import time

ANSWER = "Your order left our warehouse this morning and should reach you within two working days."
CALL = {"id": "call_1", "type": "function", "function": {"name": "current_time", "arguments": "{}"}}
USAGE = {"prompt_tokens": 600, "completion_tokens": 20, "total_tokens": 620}
OK = "HTTP/1.1 200 OK\r\n"
ENVELOPE = {"id": "c", "created": 0, "model": "m"}

seen = {"answers": 0, "sends": 0, "latencies": [], "sends_before": []}


def reply(body):
    messages = body["messages"]
    prompt = next(message["content"] for message in messages if message["role"] == "user")
    rounds = sum(message["role"] == "tool" for message in messages)
    if prompt.startswith("at=") and not rounds:
        seen["latencies"].append(time.time() - float(prompt[3:]))
        seen["sends_before"].append(seen["sends"])
    seen["sends"] += not rounds
    calls = body.get("tools") and rounds < (int(prompt[7:]) if prompt.startswith("rounds=") else 1)
    finish = "tool_calls" if calls else "stop"
    message = (
        {"role": "assistant", "content": None, "tool_calls": [CALL | {"index": 0}]}
        if calls
        else {"role": "assistant", "content": ANSWER}
    )
    if not body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return "application/json", json.dumps(ENVELOPE | {"choices": [choice], "usage": USAGE}), not calls
    chunks = [
        {"choices": [{"index": 0, "delta": message}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": USAGE},
    ]
    return (
        "text/event-stream",
        "".join(f"data: {json.dumps(ENVELOPE | c)}\n\n" for c in chunks) + "data: [DONE]\n\n",
        not calls,
    )


async def report(answers):
    """Waits until there have been that many answers, then starts counting anew. With none, it only looks."""
    while seen["answers"] < answers:
        await asyncio.sleep(0.002)
    text = json.dumps(seen)
    if answers:
        seen.update(answers=0, sends=0, latencies=[], sends_before=[])
    return text


async def serve(reader, writer):
    try:
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
            if head.startswith("get"):
                media_type, text = "application/json", await report(int(head.split()[1][1:]))
            else:
                body = json.loads(await reader.readexactly(int(head.split("content-length:")[1].split()[0])))
                media_type, text, final = reply(body)
                if delay := float(body["model"]):
                    await asyncio.sleep(delay)
                seen["answers"] += final
            writer.write(
                f"{OK}content-type: {media_type}\r\ncontent-length: {len(text)}\r\n\r\n{text}".encode()
            )
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main():
    await (await asyncio.start_server(serve, "127.0.0.1", int(sys.argv[1]), backlog=1024)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
