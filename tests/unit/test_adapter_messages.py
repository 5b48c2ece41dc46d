"""Whatever the meter does to a translated message lands on the framework's object, and nothing else changes."""

import copy

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from pydantic_ai import messages as pai

from floodmark.integrations import _langchain_messages as for_langchain
from floodmark.integrations import _pydantic_ai_messages as for_pydantic_ai
from floodmark.integrations._translation import Translation
from floodmark.providers import PROVIDERS

FACES = {"call": '{"text": "short"}', "result": "[masked]", "media": "[image left out]", "thinking": None}


def shortened(sent):
    for position, message in enumerate(sent):
        PROVIDERS["openai"].check(message, position)
    faces = [
        {n: FACES[p.kind] for n, p in enumerate(PROVIDERS["openai"].parts(each)) if p.kind in FACES} for each in sent
    ]
    return [PROVIDERS["openai"].rewrite(message, face) for message, face in zip(sent, faces, strict=True)]


def test_langchain_messages_keep_their_providers_fields():
    call = {"type": "tool_use", "id": "c1", "name": "write", "input": {"text": "long"}}
    originals = [
        HumanMessage([{"type": "text", "text": "Look."}, {"type": "image_url", "image_url": {"url": "data:,"}}]),
        AIMessage(
            [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "text", "text": "Writing."}, call],
            tool_calls=[{"id": "c1", "name": "write", "args": {"text": "long"}}],
            additional_kwargs={"thought_signatures": {"c1": "g"}},
        ),
        ToolMessage("Long.", tool_call_id="c1", status="error", name="write"),
    ]
    before, sent = copy.deepcopy(originals), Translation().of(originals, for_langchain.translate)
    assert for_langchain.restore(copy.deepcopy(sent), sent, originals) == before
    note, human, ai, tool = for_langchain.restore(
        [PROVIDERS["openai"].compose("user", "A note."), *shortened(sent)], sent, originals
    )
    assert (note, human.text) == (HumanMessage("A note."), "Look.[image left out]")
    assert ai.content == [{"type": "text", "text": "Writing."}, call | {"input": {"text": "short"}}]
    assert (ai.tool_calls[0]["args"], ai.additional_kwargs) == ({"text": "short"}, before[1].additional_kwargs)
    assert (tool.content, tool.status, tool.name) == ("[masked]", "error", "write")
    assert originals == before


def test_pydantic_ai_messages_keep_their_providers_fields():
    image = pai.BinaryContent(b"\x89PNG", media_type="image/png")
    originals = [
        pai.ModelRequest([pai.SystemPromptPart("Be exact."), pai.UserPromptPart(["Look.", image, pai.CachePoint()])]),
        pai.ModelResponse(
            [
                pai.ThinkingPart("Hm.", signature="s"),
                pai.TextPart("Writing."),
                pai.ToolCallPart("write", {"text": "long"}, "c1", id="fc_1"),
            ]
        ),
        pai.ModelRequest([pai.UserPromptPart("And hurry."), pai.ToolReturnPart("write", [{"rows": 1}, image], "c1")]),
    ]
    before, sent = copy.deepcopy(originals), Translation().of(originals, for_pydantic_ai.translate)
    assert [message["role"] for message in sent] == ["system", "user", "assistant", "tool", "user"]
    assert for_pydantic_ai.restore(copy.deepcopy(sent), sent, originals) == before
    opening, response, results = for_pydantic_ai.restore(shortened(sent), sent, originals)
    assert opening.parts[1].content == ["Look.", "[image left out]", pai.CachePoint()]
    assert response.parts == [pai.TextPart("Writing."), pai.ToolCallPart("write", FACES["call"], "c1", id="fc_1")]
    assert [part.content for part in results.parts] == ["And hurry.", ["[masked]", "[image left out]"]]
    assert originals == before


def test_pydantic_ai_state_outlives_the_message_that_held_it():
    state = pai.ToolAvailabilityDeltaPart(tools_added=["write"])
    originals = [pai.ModelRequest([pai.UserPromptPart("Go."), state]), pai.ModelResponse([pai.TextPart("Done.")])]
    sent = Translation().of(originals, for_pydantic_ai.translate)
    assert for_pydantic_ai.restore(sent[1:], sent, originals)[0].parts == [state]


def test_an_old_object_is_translated_again_only_if_it_was_replaced():
    translation, objects = Translation(), [HumanMessage(str(n)) for n in range(9)]
    first = translation.of(objects, for_langchain.translate)
    objects[4] = HumanMessage("Edited.")
    second = translation.of(objects[:7], for_langchain.translate)
    assert second[3] is first[3]
    assert second == Translation().of(objects[:7], for_langchain.translate)


def test_pydantic_ai_reasoning_items_stay_before_what_they_led_to():
    parts = [
        pai.ThinkingPart("Hm.", id="rs_1", signature="s"),
        pai.ToolCallPart("write", FACES["call"], "c1", id="fc_1"),
        pai.ThinkingPart("So.", id="rs_2"),
        pai.TextPart("A long report.", id="msg_2"),
    ]
    originals = [pai.ModelResponse(parts)]
    sent = Translation().of(originals, for_pydantic_ai.translate)
    shown = PROVIDERS["openai"].rewrite(shortened(sent)[0], {2: "Short."})
    [response] = for_pydantic_ai.restore([shown], sent, originals)
    assert response.parts == [*parts[:3], pai.TextPart("Short.", id="msg_2")]
