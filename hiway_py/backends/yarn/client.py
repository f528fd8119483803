"""Starting and finding runs on YARN."""

import os
import re
import tempfile
import time
from contextlib import suppress
from functools import cached_property

from hiway_provenance.records import Submitted
from hiway_py import protocol
from hiway_py.backends.base import Condition, Handle, Submission
from hiway_py.backends.yarn.gateway import YarnError
from hiway_py.backends.yarn.job import KEY_FILE, essence, staging_folder
from hiway_py.backends.yarn.resource_manager import ResourceManager
from hiway_py.backends.yarn.site import Site, find_site, open_store
from hiway_py.errors import HiwayError, describe
from hiway_py.storage.run_folder import RunFolder
lazy from hiway_py.backends.yarn.staging import Staging

_UNREGISTER_S = 15.0
_RECONNECT_S = 5.0


def start(submission: Submission) -> YarnHandle:
    site = find_site()
    submission.started.user, submission.started.fill_limit = (
        site.hdfs_access().user,
        site.fill_limit(),
    )
    if journal := submission.foregone_failure():
        folder = RunFolder(open_store(submission.settings, site), submission.started.run)
        folder.create()
        folder.client_segment().record(journal)
        return YarnHandle(folder)
    manager = ResourceManager(site)
    try:
        return _submit(manager, site, submission)
    except BaseException:
        manager.close()
        raise


def _submit(manager: ResourceManager, site: Site, submission: Submission) -> YarnHandle:
    started, settings = submission.started, submission.settings
    name = settings.yarn.name or f"hiway {os.path.basename(started.workflow.sources[-1].path)}"
    try:
        folder = RunFolder(open_store(settings, site), started.run)
        staging = Staging(folder, submission, manager.py4j_jar)
    except OSError as error:
        manager.prepare(settings.yarn, name)  # If the whole cluster is down, say that.
        raise HiwayError(f"cannot use HDFS: {describe(error)}") from None
    application = None
    try:
        prepared = manager.prepare(settings.yarn, name)
        job = staging.job()
        application = prepared
        manager.submit(job)
        staging.segment.record([Submitted(application, page := manager.page(application))])
    except BaseException:
        with suppress(YarnError):
            if application:
                manager.kill(application)
        with suppress(OSError):
            staging.discard()
        raise
    handle = YarnHandle(folder)
    handle.manager, handle.application, handle.page = manager, application, page
    return handle


class YarnHandle(Handle):
    def __init__(self, folder: RunFolder) -> None:
        super().__init__(folder)
        self._staging = staging_folder(folder.store.root, folder.run)
        self._next_connection = 0.0

    @cached_property
    def manager(self) -> ResourceManager:
        return ResourceManager(find_site())

    @cached_property
    def application(self) -> str:
        submitted = (each for each in self.folder.opening() if isinstance(each, Submitted))
        return next((each.application for each in submitted), "")

    def connect(self) -> protocol.Channel | None:
        address = self.folder.master_address()
        if address is None or time.monotonic() < self._next_connection:
            return None
        try:
            with tempfile.NamedTemporaryFile() as key:
                key.write(self.folder.store.files.read_bytes(f"{self._staging}/{KEY_FILE}"))
                key.flush()
                return protocol.connect(address, key.name, timeout=2)
        except OSError:
            self._next_connection = time.monotonic() + _RECONNECT_S
            return None

    def condition(self) -> Condition:
        if not self.application:
            del self.application
            return Condition(None, "it has not been submitted")
        try:
            state, final_status, diagnostics = self.manager.report(self.application)
        except YarnError as error:
            if error.kind == "ApplicationNotFoundException":
                return Condition("failed", f"YARN no longer knows {self.application}")
            return Condition(None, error.message)
        if final_status != "UNDEFINED":
            return Condition("interrupted" if state == "KILLED" else "failed", essence(diagnostics))
        # Without the time at its start and the figures at its end, which change all the time.
        reason = re.sub(r"^\[.*?\] *| *Details ?:.*", "", diagnostics.strip(), flags=re.DOTALL)
        return Condition(None, f"YARN: {reason}" if reason and state != "RUNNING" else "")

    def kill(self) -> None:
        if (owner := self.folder.started().user) != self.folder.store.user:
            raise HiwayError(f"run {self.folder.run} belongs to {owner}")
        if self.application:
            self.manager.kill(self.application)

    def clean_up(self) -> None:
        staging = self.folder.store.files.status(self._staging)
        if staging is None or staging.owner != self.folder.store.user:
            return  # The master removes it last of all.
        deadline = time.monotonic() + _UNREGISTER_S
        while self.application and self.condition().outcome is None:
            if time.monotonic() > deadline:
                self.kill()
                break
            time.sleep(0.02)
        self.folder.store.files.delete(self._staging)

    def close(self) -> None:
        if manager := vars(self).pop("manager", None):
            manager.close()
