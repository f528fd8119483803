"""The port behind the tracking URL. Until somebody knocks, it costs a thread that sleeps."""

import os
import selectors
import socket
import sys
import threading
from collections.abc import Callable

from hiway_py.backends.yarn.gateway import Gateway
from hiway_py.errors import HiwayError, describe
from hiway_py.storage.mounts import HdfsAccess
from hiway_py.storage.run_folder import RunFolder
lazy from hiway_py.backends.yarn.live_page import server_for
lazy from hiway_py.web.server import Server

# YARN sets it if its proxy allows or demands HTTPS.
KEYSTORE = "KEYSTORE_FILE_LOCATION"


class TrackingPort:
    def __init__(self, host: str) -> None:
        self._listener = socket.create_server((host, 0))
        scheme = "https" if KEYSTORE in os.environ else "http"
        self.url = f"{scheme}://{host}:{self._listener.getsockname()[1]}/"
        self._server: Server | None = None

    def open(self, gateway: Callable[[], Gateway], folder: RunFolder, access: HdfsAccess) -> None:
        arguments = gateway, folder, access
        threading.Thread(target=self._serve, args=arguments, name="live page", daemon=True).start()

    def linger(self) -> None:
        """If somebody is watching, stay until their page has the end of the run."""
        if self._server:
            self._server.linger()

    def _serve(self, gateway: Callable[[], Gateway], folder: RunFolder, access: HdfsAccess) -> None:
        with selectors.PollSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            selector.select()
        with self._listener:
            try:
                self._server = server_for(gateway(), folder, access)
            except (HiwayError, OSError) as error:
                print(f"there is no live page: {describe(error)}", file=sys.stderr, flush=True)
            else:
                self._server.serve(self._listener)
