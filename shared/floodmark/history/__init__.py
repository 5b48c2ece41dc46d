"""A task is a log and its views."""

from floodmark.history.log import Branch, Entry
from floodmark.history.quoting import inert, quoted
from floodmark.history.refs import parse_ref, ref_of, refs_of
from floodmark.history.state import ContextRecipe, StepRecord, TaskKey, TaskOptions, TaskState
from floodmark.history.summary import Summary, SummaryLine
from floodmark.history.view import Note, View

__all__ = [
    "Branch",
    "ContextRecipe",
    "Entry",
    "Note",
    "StepRecord",
    "Summary",
    "SummaryLine",
    "TaskKey",
    "TaskOptions",
    "TaskState",
    "View",
    "inert",
    "parse_ref",
    "quoted",
    "ref_of",
    "refs_of",
]
