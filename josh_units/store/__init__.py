"""The records: every run, skip, pause and waiting start, in SQLite or PostgreSQL.

Other packages import only these names, `lookup`, and the modules that handle a database as a whole:
`databases`, `backups` and `joining`. None of them opens a transaction.
"""

from josh_units.cluster.coordinator import ClusterView
from josh_units.store.checkpoints import Checkpoint, EarlierWork, FailedItem
from josh_units.store.cluster_operations import Hosts
from josh_units.store.dispatch import WakeUp
from josh_units.store.endings import FinishResult, UnitEnding
from josh_units.store.history import HISTORY_STATUSES, Event, RecentEvents
from josh_units.store.notices import Notice
from josh_units.store.operations import Store
from josh_units.store.reports import Details, StartStatus
from josh_units.store.session import server_addresses
from josh_units.store.starts import Decision, InDoubt, NeedsReply

__all__ = [
    "HISTORY_STATUSES",
    "Checkpoint",
    "ClusterView",
    "Decision",
    "Details",
    "EarlierWork",
    "Event",
    "FailedItem",
    "FinishResult",
    "Hosts",
    "InDoubt",
    "NeedsReply",
    "Notice",
    "RecentEvents",
    "StartStatus",
    "Store",
    "UnitEnding",
    "WakeUp",
    "server_addresses",
]
