"""What a clamped result says about itself."""

from dataclasses import dataclass

from floodmark_meter.clamp.fitting import Count


@dataclass(frozen=True)
class Notice:
    ref: str
    hint: str
    tokens: int | None
    max_tokens: int
    count: Count

    def wording(self, original: str) -> str:
        """The fullest wording that leaves most of the room to the content. `original` is like "900 lines"."""
        size = f"{original}, {self.tokens:,} tokens" if self.tokens else original
        way_back = self.hint or "A narrower call gets a part."
        for wording, share in (
            (
                f"Clamped: only part of this result ({size}) is shown. The original is kept as {self.ref}. {way_back}",
                0.4,
            ),
            (f"Part of {original}; kept as {self.ref}. {way_back}", 0.6),
            (f"Part of {original}; kept as {self.ref}", 0.5),
        ):
            if self.count(wording) <= share * self.max_tokens:
                return wording
        return self.briefest

    @property
    def briefest(self) -> str:
        return f"cut; see {self.ref}"
