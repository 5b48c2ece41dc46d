"""An agent loop on the OpenAI SDK. Needs OPENAI_API_KEY."""

import json
import uuid

from logbook import TASK, WINDOW, read_page
from openai import OpenAI

from floodmark import Client

PARAMETERS = {"type": "object", "properties": {"page": {"type": "integer"}}, "required": ["page"]}
TOOLS = [{"type": "function", "function": {"name": "read_page", "parameters": PARAMETERS}}]

with Client() as floodmark, OpenAI() as openai:
    task = floodmark.task(f"logbook-{uuid.uuid4()}", model="gpt-4o-mini", window=WINDOW)
    messages = [{"role": "user", "content": TASK}]
    while True:
        reply = task.call(openai.chat.completions.create, messages, tools=TOOLS).choices[0].message
        print(f"{len(messages)} messages, sent as {task.context.budget.total} tokens at level {task.context.level}")
        messages.append(reply)
        if not reply.tool_calls:
            break
        for call in reply.tool_calls:
            result = read_page(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    task.finish(messages)
    print(reply.content)
