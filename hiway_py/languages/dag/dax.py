"""DAX 2.1 to 3.6, the XML of Pegasus up to version 4."""

import re

from hiway_provenance.records import Place, Source
from hiway_py.errors import SourceError
from hiway_py.languages.dag import pegasus, words, xml_tree
from hiway_py.languages.dag.checks import Edge
from hiway_py.languages.dag.model import Dag
from hiway_py.languages.dag.pegasus import Copy, Executable, Key, PegasusJob, Profiles, Stated, Use
from hiway_py.languages.dag.xml_tree import Element

_VERSIONS = re.compile(r"(2\.1|3\.[0-6])(\.\d+|[a-z])?")
_IN_A_JOB = ("uses", "argument", "profile", "metadata", "invoke", *pegasus.STREAMS)
_CHILDREN = {
    "": ("adag",),
    "adag": (
        *("job", "child", "filename", "file", "executable", "transformation"),
        *("metadata", "invoke", "dax", "dag"),
    ),
    "job": _IN_A_JOB,
    "dax": _IN_A_JOB,
    "dag": _IN_A_JOB,
    "argument": ("filename", "file"),
    "profile": ("filename",),
    "uses": ("metadata",),
    "file": ("pfn", "profile", "metadata"),
    "executable": ("pfn", "profile", "metadata", "invoke"),
    "pfn": ("profile",),
    "transformation": ("uses", "metadata", "invoke"),
    "child": ("parent",),
}
_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_TRANSFER = _TRUTH | {"optional": True}


def read(source: Source) -> Dag:
    root = xml_tree.parse(source, _CHILDREN, with_text=("argument", "profile", "metadata"))
    return _Reader(source).read(root)


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._workflow = pegasus.PegasusWorkflow(source)

    def read(self, root: Element) -> Dag:
        version = root.attributes.get("version")
        if version is not None and not _VERSIONS.fullmatch(version.strip()):
            raise self._error(root, f"DAX {version:.40} is not supported, only 2.1 to 3.6")
        for element in root.children:
            match element.tag:
                case "job":
                    self._job(element)
                case "child":
                    self._child(element)
                case "file":
                    self._file(element)
                case "executable":
                    self._executable(element)
                case "transformation":
                    self._transformation(element)
                case "dax" | "dag":
                    raise self._error(element, f"sub-workflows (<{element.tag}>) are not supported")
        for holder in (root, *root.children):
            for element in holder.all("invoke"):
                self._workflow.ignored.setdefault("notifications (<invoke>)", self._place(element))
        return self._workflow.dag()

    def _job(self, element: Element) -> None:
        job = PegasusJob(self._required(element, "id"), self._key(element), self._place(element))
        if "runtime" in element.attributes:
            job.runtime_s = self._workflow.runtime(self._stated(element, "runtime"))
        job.profiles = self._profiles(element)
        parts = []
        for child in element.children:
            if child.tag == "uses" and self._is_program(child, default=False):
                job.needs.append(self._key(child))
            elif child.tag == "uses":
                job.uses.append(self._use(child))
            elif child.tag == "argument":
                job.argument_files += map(self._name, child.children)
                parts += [part if isinstance(part, str) else words.FILE for part in child.content]
                parts.append(" ")
            elif child.tag in pegasus.STREAMS:
                job.streams[child.tag] = self._name(child)
        job.arguments = "".join(parts)
        self._workflow.jobs.append(job)

    def _use(self, element: Element) -> Use:
        attributes = element.attributes
        link = attributes.get("link", "none").lower()
        if link not in pegasus.LINKS:
            raise self._error(element, f"`link` must be one of {', '.join(pegasus.LINKS)}")
        if attributes.get("type") == "pattern":
            self._workflow.obstruct(self._place(element), "file patterns are not supported")
        if "size" in attributes:
            size = self._workflow.size(self._stated(element, "size"))
        else:
            size = self._size_in_metadata(element) if element.children else 0
        transfer = self._flag(element, "transfer", True, _TRANSFER)
        if attributes.get("dontTransfer") == "true":
            transfer = False
        optional = self._flag(element, "optional", False)
        return Use(self._name(element), link, size, optional, transfer)

    def _child(self, element: Element) -> None:
        child, place = self._required(element, "ref"), self._place(element)
        self._workflow.edges += [
            Edge(self._required(parent, "ref"), child, self._place(parent), place)
            for parent in element.children
        ]

    def _file(self, element: Element) -> None:
        name = self._name(element)
        self._workflow.replicas.setdefault(name, []).extend(map(self._copy, element.all("pfn")))
        self._workflow.sizes[name] = self._size_in_metadata(element)

    def _executable(self, element: Element) -> None:
        installed, profiles = self._flag(element, "installed", True), self._profiles(element)
        entries = [
            Executable(self._copy(pfn), installed, [self._profiles(pfn), profiles])
            for pfn in element.all("pfn")
        ]
        known = self._workflow.executables.setdefault(self._key(element), [])
        known += entries or [Executable(None, installed, [profiles])]

    def _transformation(self, element: Element) -> None:
        key = self._key(element)
        programs = self._workflow.needed_programs.setdefault(key, [])
        for use in element.all("uses"):
            if self._is_program(use, default=True):
                programs.append(self._key(use))
            else:
                self._workflow.needed_files.setdefault(key, []).append(self._name(use))

    def _profiles(self, element: Element) -> Profiles:
        profiles = {}
        for profile in element.all("profile"):
            namespace, key = self._required(profile, "namespace"), self._required(profile, "key")
            parts = (
                part if isinstance(part, str) else self._name(part) for part in profile.content
            )
            stated = Stated("".join(parts).strip(), self._place(profile))
            profiles[pegasus.profile_name(namespace, key)] = stated
        return profiles

    def _copy(self, pfn: Element) -> Copy:
        return Copy(pfn.attributes.get("site", "local"), self._stated(pfn, "url"))

    def _size_in_metadata(self, element: Element) -> int:
        sizes = (each for each in element.all("metadata") if each.attributes.get("key") == "size")
        return next((pegasus.size_in_metadata(each.text()) for each in sizes), 0)

    def _is_program(self, use: Element, *, default: bool) -> bool:
        return use.attributes.get("type") == "executable" or self._flag(use, "executable", default)

    def _key(self, element: Element) -> Key:
        get = element.attributes.get
        return Key(get("namespace", ""), self._name(element), get("version", ""))

    def _name(self, element: Element) -> str:
        """Version 2.1 calls it `file`."""
        return element.attributes.get("file") or self._required(element, "name")

    def _flag(
        self, element: Element, attribute: str, default: bool, values: dict[str, bool] = _TRUTH
    ) -> bool:
        text = element.attributes.get(attribute)
        value = default if text is None else values.get(text.strip().lower())
        if value is None:
            raise self._error(element, f"`{attribute}` must be true or false, not `{text:.40}`")
        return value

    def _stated(self, element: Element, attribute: str) -> Stated:
        return Stated(self._required(element, attribute), self._place(element))

    def _required(self, element: Element, attribute: str) -> str:
        if value := element.attributes.get(attribute):
            return value
        raise self._error(element, f"<{element.tag}> needs a value for `{attribute}`")

    def _place(self, element: Element) -> Place:
        return element.place(self._source)

    def _error(self, element: Element, message: str) -> SourceError:
        return SourceError(self._source, self._place(element), message)
