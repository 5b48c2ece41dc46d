"""Settings of the budget and the ladder. A task type can override each."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, ImportString, PositiveInt, model_validator

from floodmark.wire import ToolLimit

Share = Annotated[float, Field(gt=0, le=1)]


class LadderPolicy(BaseModel):
    mode: Literal["govern", "shadow"] = Field(default="govern", description="For steps that name no `mode`.")
    safety: Share = Field(default=0.9, description="The hard limit, as a share of the window less the reserve.")
    start_mark: Share = Field(default=0.955, description="The share of the room at which compaction starts.")
    warning_mark: Share = Field(default=0.96, description="The share of the room over which alerting warns.")
    target_mark: Share = Field(default=0.52, description="The share of the room that compaction works down to.")
    lookahead_steps: float = Field(
        default=0.2, ge=0, description="Compact early if recent growth would reach the limit within this many steps."
    )
    reserve_tokens: PositiveInt = Field(
        default=4096, description="The reserve if a step gives no `max_output_tokens`; at most an eighth of the window."
    )
    result_share: Share = Field(default=0.5, description="The share of the room over which a new result is clamped.")
    tool_limits: dict[str, ToolLimit] = Field(
        default={}, description="Clamp settings, and `keep`, by tool; a step's own win."
    )
    clamp: ImportString[Callable[..., Any]] | None = Field(
        default=None, description="A clamp of your own, as `module:attribute`, to try before the built-in one."
    )
    ledger_share: Share = Field(
        default=0.3,
        description="The share of the room for the ledger's statements; 2.5 times that if nothing else needs it.",
    )
    standing_share: Share = Field(
        default=0.25, description="The share of the room for the latest plan, to-do list and other standing state."
    )
    words_share: Share = Field(default=0.3, description="The share of the room for the user's earlier words.")
    summary_share: Share = Field(default=0.45, description="The share of the room for block summaries.")
    recall_share: Share = Field(default=0.03, description="The share of the room for recalled passages.")
    read_back: bool = Field(
        default=True, description="Let the proxy, `task.call` and the adapters offer and answer the recall tool."
    )
    max_level: int = Field(default=3, ge=1, le=3, description="The deepest rung to use before a pause.")
    recall_deadline_seconds: float = Field(default=0.3, gt=0, description="How long a step waits for L3's recall.")
    thrash_cycles: PositiveInt = Field(
        default=4, description="Compactions in a row with no new work between them, after which the task pauses."
    )
    route: list[str] = Field(default=[], description="Models to move to, by rising window, sooner than pause.")

    @model_validator(mode="after")
    def _check_marks(self) -> Self:
        # Release 0.1.0 had lower defaults, above which a user may have set the next mark.
        for name, above, lower in (("start_mark", "warning_mark", 0.94), ("target_mark", "start_mark", 0.45)):
            if getattr(self, name) == LadderPolicy.model_fields[name].default >= getattr(self, above):
                object.__setattr__(self, name, lower)
        if not self.target_mark < self.start_mark < self.warning_mark:
            raise ValueError("keep target_mark below start_mark, and start_mark below warning_mark")
        return self
