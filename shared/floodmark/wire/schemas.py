"""JSON Schema and AsyncAPI documents, made from the wire models: `python -m floodmark.wire.schemas FOLDER`."""

import argparse
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from floodmark.jsontext import Json
from floodmark.wire import Context, Outcome, RecallReply, RecallRequest, Step, TaskInfo
from floodmark.wire.topics import CONTEXTS_PREFIX, OUTCOMES, RECALLS, STEPS, SUMMARIES

_FILES: dict[str, type[BaseModel]] = {
    "step": Step,
    "context": Context,
    "outcome": Outcome,
    "recall-request": RecallRequest,
    "recall-reply": RecallReply,
    "task": TaskInfo,
}
_EVENTS: list[type[BaseModel]] = [Step, Context, Outcome, RecallRequest, RecallReply]
_ID_FIELDS = {Step: "step_id", Context: "step_id", RecallRequest: "request_id", RecallReply: "request_id"}


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        made = super().model_schema(schema)
        fields = made.get("properties", {})
        # What the parser takes beyond the model's own types.
        if schema["cls"] is Step:
            limits = fields["tool_limits"]["anyOf"][0]
            limits["additionalProperties"] = {
                "anyOf": [limits["additionalProperties"], {"type": "integer", "minimum": 1}]
            }
            for name in ("messages", "final", "rewind", "delta"):
                fields[name]["type"] = [fields[name]["type"], "null"]
        if made.get("additionalProperties") is False:
            for name in fields.keys() & {"at", "since", "until", "expires_at"}:
                fields[name]["anyOf"].append({"type": "number", "minimum": 0})
        return made


def _ref(*path: str) -> Json:
    return {"$ref": "/".join(["#", *path])}


def _channel(address: str, description: str, *models: type[BaseModel]) -> Json:
    messages = {model.__name__: _ref("components", "messages", model.__name__) for model in models}
    return {"address": address, "description": description, "messages": messages}


def _operation(action: str, channel: str, model: type[BaseModel], reply: type[BaseModel] | None = None) -> Json:
    operation = {
        "action": action,
        "channel": _ref("channels", channel),
        "messages": [_ref("channels", channel, "messages", model.__name__)],
    }
    if reply is None:
        return operation
    answer = {
        "address": {"location": "$message.payload#/reply_to"},
        "channel": _ref("channels", "replies"),
        "messages": [_ref("channels", "replies", "messages", reply.__name__)],
    }
    return operation | {"reply": answer}


def _message(model: type[BaseModel]) -> Json:
    message: Json = {"name": model.__name__, "payload": _ref("components", "schemas", model.__name__)}
    if model in _ID_FIELDS:
        message["correlationId"] = {"location": f"$message.payload#/{_ID_FIELDS[model]}"}
    return message


def _asyncapi() -> Json:
    _, schemas = models_json_schema(
        [(model, "validation") for model in _EVENTS],
        ref_template="#/components/schemas/{model}",
        schema_generator=_Generator,
    )
    replies = f"The request's `reply_to`: a stream or topic of the caller's own, under `{CONTEXTS_PREFIX}`."
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "Floodmark",
            "version": "1",
            "description": "On Redis Streams an event is the JSON in an entry's field `event`. "
            "On Kafka it is the record's value, keyed by `task_id`.",
        },
        "defaultContentType": "application/json",
        "servers": {
            "redis": {"host": "localhost:6379", "protocol": "redis"},
            "kafka": {"host": "localhost:9092", "protocol": "kafka"},
        },
        "channels": {
            "steps": _channel(STEPS, "One before each call of the model.", Step),
            "recalls": _channel(RECALLS, "Searches of a task's past, and reads of a reference.", RecallRequest),
            # AsyncAPI wants no address on a channel whose address each request gives.
            "replies": _channel("", replies, Context, RecallReply) | {"address": None},
            "outcomes": _channel(OUTCOMES, "Each step's figures and ranges, without bodies.", Outcome),
            "summaries": _channel(SUMMARIES, "The outcomes that ask for a summary.", Outcome),
        },
        "operations": {
            "answerStep": _operation("receive", "steps", Step, Context),
            "answerRecall": _operation("receive", "recalls", RecallRequest, RecallReply),
            "publishOutcome": _operation("send", "outcomes", Outcome),
            "requestSummary": _operation("send", "summaries", Outcome),
        },
        "components": {"messages": {model.__name__: _message(model) for model in _EVENTS}, "schemas": schemas["$defs"]},
    }


def documents() -> dict[str, str]:
    """Each file's text, by its name."""
    made = {
        f"{name}.schema.json": {"$schema": _Generator.schema_dialect}
        | model.model_json_schema(schema_generator=_Generator)
        for name, model in _FILES.items()
    }
    made["asyncapi.json"] = _asyncapi()
    return {name: json.dumps(document, indent=2, ensure_ascii=False) + "\n" for name, document in made.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m floodmark.wire.schemas", description="Write the wire's schemas.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in documents().items():
        (folder / name).write_text(text, "utf-8")


if __name__ == "__main__":
    main()
