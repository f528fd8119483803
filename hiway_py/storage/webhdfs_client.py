"""Requests to WebHDFS: who asks, whom it trusts, and what its errors mean."""

import errno
import logging
import re
import socket
import ssl
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import hdfs
import requests

from hiway_py.storage.mounts import KEYTAB_REMEDY, HdfsAccess

_CONNECT_S, _READ_S = 5, 120
_SHUN_S = 60.0
_REDIRECTED = ("APPEND", "CREATE", "GETFILECHECKSUM", "OPEN")
# Any other fault may pass: a NameNode restarts, a DataNode dies.
_ERRNO = {
    "EOFException": errno.EIO,
    "FileAlreadyExistsException": errno.EEXIST,
    "HadoopIllegalArgumentException": errno.EINVAL,
    "IllegalArgumentException": errno.EINVAL,
    "InvalidPathException": errno.EINVAL,
    "ParentNotDirectoryException": errno.ENOTDIR,
    "PathComponentTooLongException": errno.ENAMETOOLONG,
    "SecurityException": errno.EACCES,
    "FileNotFoundException": errno.ENOENT,
    "AccessControlException": errno.EACCES,
    "DSQuotaExceededException": errno.EDQUOT,
    "NSQuotaExceededException": errno.EDQUOT,
    "QuotaByStorageTypeExceededException": errno.EDQUOT,
    "MaxDirectoryItemsExceededException": errno.EDQUOT,
}
_EXPIRED = f"the delegation token for HDFS has expired or was cancelled; {KEYTAB_REMEDY}"
_UNAUTHENTICATED = "WebHDFS demands Kerberos, which Hadoop's core-site.xml here does not turn on"

# It logs each URL, for a program that turns on debugging.
logging.getLogger("urllib3.connectionpool").addFilter(
    lambda record: "delegation=" not in record.getMessage()
)


class TokenExpiredError(OSError):
    """The store is out of reach, as in any outage, but waiting will not help."""


class _Trusting(requests.adapters.HTTPAdapter):
    """Trusts these certificates and no others."""

    def __init__(self, certificates: str) -> None:
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._context.load_verify_locations(cadata=certificates)
        self._context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in Java, it need be no CA.
        super().__init__()

    def init_poolmanager(self, *args: Any, **kwargs: Any) -> None:
        super().init_poolmanager(*args, ssl_context=self._context, **kwargs)

    def cert_verify(self, *_: Any, **__: Any) -> None:
        pass  # It would add the library's own authorities.


class Client(hdfs.Client):  # type: ignore[misc]
    # Every release has this operation; the documented one came with Hadoop 3.4.
    block_locations = hdfs.client._Request("GET").to_method("GET_BLOCK_LOCATIONS")

    def __init__(self, access: HdfsAccess) -> None:
        self._access = access
        self._shunned: dict[str, float] = {}  # Until when, by a DataNode's address.
        session = requests.Session()
        session.trust_env = False  # A web proxy is no way into the cluster.
        if access.trusted:
            session.mount("https://", _Trusting(access.trusted))
        super().__init__(";".join(access.urls), session=session, timeout=(_CONNECT_S, _READ_S))

    def resolve(self, hdfs_path: str) -> str:
        return hdfs_path  # The library would expand `#LATEST`, which is a legal name.

    def _request(self, method: str, url: str, **options: Any) -> requests.Response:
        # The URL of a redirect has all its parameters already.
        if (parameters := options.get("params")) is not None:
            options["params"] = parameters | self._identity() | self._exclusions(parameters["op"])
        try:
            response: requests.Response = super()._request(method, url, **options)
        except (requests.ConnectionError, requests.Timeout) as error:
            self._shun(str(error.request.url) if error.request else url)
            raise
        if not response.ok:
            self._shunned = {}  # They may be all that there are.
            if response.status_code == 401:
                raise hdfs.HdfsError(_UNAUTHENTICATED, exception="SecurityException")
            # A standby calls every token invalid, and only the message tells why.
            if re.search(r"user group information: .*(Standby|Retriable)Exception", response.text):
                reason = {"exception": "StandbyException", "message": "no NameNode is active"}
                response.json = lambda **_: {"RemoteException": reason}  # type: ignore[method-assign]
        return response

    def _identity(self) -> dict[str, str]:
        if not self._access.token_file:
            return {"user.name": self._access.user}
        try:
            return {"delegation": Path(self._access.token_file).read_text()}
        except OSError as error:  # Callers would take it for news of their own file.
            reason = f"cannot read the delegation token: {error}"
            raise hdfs.HdfsError(reason, exception="SecurityException") from None

    def _shun(self, url: str) -> None:
        """For ten minutes the NameNode goes on sending us to a dead DataNode, and always to the
        one on our own node."""
        if not url.startswith(self._access.urls):
            with suppress(OSError):
                address = socket.gethostbyname(urlsplit(url).hostname or "")
                self._shunned = self._shunned | {address: time.monotonic() + _SHUN_S}

    def _exclusions(self, operation: str) -> dict[str, str]:
        shunned = [each for each, until in self._shunned.items() if until > time.monotonic()]
        applies = shunned and operation in _REDIRECTED
        return {"excludedatanodes": ",".join(shunned)} if applies else {}


def refusal(error: hdfs.HdfsError, location: str) -> OSError:
    reason = re.sub(r"delegation=[\w-]+", "delegation=...", str(error.message).partition("\n")[0])
    if error.exception == "InvalidToken" or "SecretManager$InvalidToken" in reason:
        # One that is merely unknown may be too new for a NameNode that is taking over.
        kind = TokenExpiredError if "expired" in reason else OSError
        return kind(errno.EAGAIN, _EXPIRED, location)
    if reason.startswith("End of File Exception between"):  # A connection's end, not a file's.
        return OSError(errno.EAGAIN, reason, location)
    return OSError(_ERRNO.get(error.exception, errno.EAGAIN), reason, location)


def silence(error: Exception, access: HdfsAccess, location: str) -> OSError:
    """The library's own text holds the URL, and with it any token."""
    server = re.search(r"host='([^']*)', port=(\d+)", str(error))
    where = ":".join(server.groups()) if server else ", ".join(access.urls)
    if doubt := re.search(r"certificate verify failed: ([^(]*)", str(error)):
        reason = f"ssl-client.xml does not trust WebHDFS at {where}: {doubt[1].strip()}"
        return OSError(errno.EACCES, reason, location)
    cause = re.search(r"\[Errno -?\d+\] ([^'\"]*)", str(error))
    reason = f"WebHDFS at {where} does not answer: {cause[1] if cause else type(error).__name__}"
    return OSError(errno.EAGAIN, reason, location)
