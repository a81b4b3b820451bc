"""The copy of a file that `edit` opens in the caller's editor, out of the reach of their jobs.

Under sudo the editor runs as the caller, and so may a job. The copy's folder therefore belongs to
root and to a group without members, which only the editor is given. As its primary group, that
also keeps the caller's other processes from tracing the editor or going through its /proc.
"""

import grp
import os
import shutil
import tempfile
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from josh_units.config.text_files import read_bytes, read_text
from josh_units.errors import BadInput
from josh_units.host import callers_shell
from josh_units.host.accounts import Identity
from josh_units.host.scope import Scope
from josh_units.model.paths import EDITOR_GROUP


class EditCopy:
    """A temporary copy of a text, for the caller to edit."""

    def __init__(self, scope: Scope, name: str, text: str) -> None:
        self._editor, self._original = _editors_identity(scope), text
        # In /var/tmp, so that an edit which is kept outlasts a reboot.
        folder = tempfile.mkdtemp(prefix="josh-units-", dir="/var/tmp")
        self.path = Path(folder, name)
        self.path.touch(0o600)
        self.path.write_text(text, "utf-8")
        if self._editor:
            os.chown(self.path, self._editor.uid, self._editor.gid)
            # Under --root no group is made, and no job starts by itself.
            os.chown(folder, -1 if scope.has_accounts else self._editor.uid, self._editor.gid)
            os.chmod(folder, 0o770 if scope.has_accounts else 0o700)

    def edit(self) -> bool:
        """Run the editor on it, and return whether that succeeded."""
        return callers_shell.open_in_editor(self.path, self._editor)

    def read(self) -> str:
        """Return the text as the editor has left it."""
        with self._as_editor():
            return read_text(self.path)

    def is_changed(self) -> bool:
        """Whether it can be read, and differs from the original."""
        try:
            with self._as_editor():
                return read_bytes(self.path) != self._original.encode()
        except BadInput:
            return False

    def delete(self) -> None:
        """Delete the copy and its folder."""
        shutil.rmtree(self.path.parent, ignore_errors=True)

    def _as_editor(self) -> AbstractContextManager[None]:
        """Act with the editor's rights, since it may have left a link that root must not follow."""
        return self._editor.acting() if self._editor else nullcontext()


def _editors_identity(scope: Scope) -> Identity | None:
    """Return whom the editor runs as, or None if we are the caller ourselves."""
    caller = callers_shell.sudo_caller()
    if caller is None or not scope.has_accounts:
        return caller
    scope.create_groups([EDITOR_GROUP])
    return caller._replace(gid=grp.getgrnam(EDITOR_GROUP).gr_gid)
