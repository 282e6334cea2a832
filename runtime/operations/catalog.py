"""Every operation, by name."""

from typing import Any

from . import doctor, folders, meetings, runs, snapshots, starting
from .base import Operation

_ALL: list[type[Operation[Any]]] = [
    starting.StartRun,
    starting.ResumeRun,
    runs.ListRuns,
    runs.ShowRun,
    runs.ShowSpec,
    runs.ReadLog,
    runs.Follow,
    meetings.ListMeetings,
    meetings.ShowMeeting,
    meetings.ShowDiff,
    meetings.OpenMeeting,
    meetings.DecideMeeting,
    snapshots.TakeSnapshot,
    snapshots.CheckOut,
    snapshots.TraceSnapshot,
    snapshots.DiffSnapshots,
    snapshots.ShowTree,
    folders.Apply,
    folders.RunTool,
    folders.Trust,
    doctor.Doctor,
]
OPERATIONS = {operation.__name__: operation for operation in _ALL}
