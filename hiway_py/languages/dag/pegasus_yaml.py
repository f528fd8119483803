"""The YAML workflows of Pegasus 5, with the catalogs that they embed."""

from hiway_provenance.records import Source
from hiway_py.languages.dag import pegasus, words, yaml_tree
from hiway_py.languages.dag.checks import Edge
from hiway_py.languages.dag.model import Dag
from hiway_py.languages.dag.pegasus import (
    STREAMS,
    Copy,
    Executable,
    Key,
    PegasusJob,
    PegasusWorkflow,
    Profiles,
    Stated,
    Use,
)
from hiway_py.languages.dag.yaml_tree import Node

_SHARED_KEYS = ("name", "version", "profiles", "hooks", "metadata")
_WORKFLOW_KEYS = (
    *("pegasus", "jobs", "jobDependencies", *_SHARED_KEYS),
    *("siteCatalog", "replicaCatalog", "transformationCatalog"),
)
_JOB_KEYS = (
    *("type", "id", "namespace", "nodeLabel", "node-label", "arguments", "uses"),
    *(*STREAMS, *_SHARED_KEYS),
)
_USE_KEYS = (
    *("lfn", "type", "stageOut", "registerReplica", "optional", "size", "metadata"),
    *("executable", "namespace", "version", "bypass", "forPlanning"),
)


def read(source: Source) -> Dag:
    root = yaml_tree.parse(source)
    if not isinstance(root.value, dict) or "pegasus" not in root.value:
        raise root.error("this is not a Pegasus workflow: it does not say `pegasus: VERSION`")
    version = root.required("pegasus")
    if version.text().partition(".")[0] != "5":
        raise version.error(f"Pegasus {version.text():.40} is not supported, only 5")
    root.only(_WORKFLOW_KEYS)
    workflow = PegasusWorkflow(source)
    workflow.profiles = _profiles(root)
    _note_hooks(workflow, root)
    if sites := root.get("siteCatalog"):
        workflow.ignored["the site catalog"] = sites.place
    for replica in _entries(workflow, root, "replicaCatalog", "replicas"):
        _add_replica(workflow, replica)
    for transformation in _entries(workflow, root, "transformationCatalog", "transformations"):
        _add_transformation(workflow, transformation)
    workflow.jobs = [_job(workflow, node) for node in root.required("jobs").items()]
    for node in root.items_at("jobDependencies"):
        parent = node.only(("id", "children")).required("id")
        workflow.edges += [
            Edge(parent.text(), child.text(), parent.place, child.place)
            for child in node.items_at("children")
        ]
    return workflow.dag()


def _entries(workflow: PegasusWorkflow, root: Node, catalog: str, key: str) -> list[Node]:
    node = root.get(catalog)
    if node is None:
        return []
    if node.only(("pegasus", "containers", "$ref", key)).get("$ref"):
        message = "a catalog in another file (`$ref`) is not supported"
        workflow.obstruct(node.place, message, "put its entries in the workflow file")
    return node.items_at(key)


def _add_replica(workflow: PegasusWorkflow, node: Node) -> None:
    name = node.required("lfn").text()
    if node.flag_at("regex"):
        message = "replicas given by `regex` are not supported"
        workflow.obstruct(node.place, message, "list each file, or put it in the data directory")
    if checksum := node.get("checksum"):
        workflow.ignored.setdefault("checksums", checksum.place)
    copies = node.items_at("pfns") if "pfn" not in node.members() else [node]
    workflow.replicas.setdefault(name, []).extend(_copy(each, "site") for each in copies)
    workflow.sizes[name] = _size(workflow, node)


def _add_transformation(workflow: PegasusWorkflow, node: Node) -> None:
    key, profiles = _key(node), _profiles(node)
    _note_hooks(workflow, node)
    workflow.needed_programs[key] = [_parse_key(each.text()) for each in node.items_at("requires")]
    entries = workflow.executables.setdefault(key, [])
    for site in node.items_at("sites"):
        kind = site.text_at("type").lower() or "installed"
        if kind not in ("installed", "stageable"):
            raise site.required("type").error("`type` must be installed or stageable")
        entry = Executable(_copy(site, "name"), kind == "installed", [_profiles(site), profiles])
        if container := site.get("container"):
            entry.container = _stated(container)
        entries.append(entry)
    entries.append(Executable(None, True, [profiles]))


def _job(workflow: PegasusWorkflow, node: Node) -> PegasusJob:
    kind = node.text_at("type") or "job"
    if kind != "job":
        what = "sub-workflows" if kind in ("pegasusWorkflow", "condorWorkflow") else "jobs"
        raise node.required("type").error(f"{what} of type `{kind}` are not supported")
    identifier = node.only(_JOB_KEYS).required("id")
    job = PegasusJob(identifier.text(), _key(node), identifier.place, profiles=_profiles(node))
    _note_hooks(workflow, node)
    job.streams = {stream: name for stream in STREAMS if (name := node.text_at(stream))}
    for use in node.items_at("uses"):
        if use.only(_USE_KEYS).flag_at("executable"):
            job.needs.append(_key(use, "lfn"))
        else:
            job.uses.append(_use(workflow, use))
    files = {use.name for use in job.uses}
    arguments = [each.text() for each in node.items_at("arguments")]
    job.argument_files = [each for each in arguments if each in files or not each]
    job.arguments = " ".join(
        words.FILE if each in files or not each else each for each in arguments
    )
    return job


def _use(workflow: PegasusWorkflow, node: Node) -> Use:
    link = node.required("type")
    if link.text().lower() not in pegasus.LINKS:
        raise link.error(f"`type` must be one of {', '.join(pegasus.LINKS)}")
    name, size = node.required("lfn").text(), _size(workflow, node)
    optional = bool(node.flag_at("optional"))
    return Use(name, link.text().lower(), size, optional, node.flag_at("stageOut"))


def _size(workflow: PegasusWorkflow, node: Node) -> int:
    if size := node.get("size"):
        return workflow.size(_stated(size))
    noted = node.members_at("metadata").get("size")
    return pegasus.size_in_metadata(noted.text()) if noted else 0


def _profiles(node: Node) -> Profiles:
    profiles = node.get("profiles")
    if profiles is None:
        return {}
    return {
        pegasus.profile_name(namespace, key): _stated(value)
        for namespace in profiles.members()
        if not namespace.startswith("x-")
        for key, value in profiles.members_at(namespace).items()
    }


def _note_hooks(workflow: PegasusWorkflow, node: Node) -> None:
    if hooks := node.get("hooks"):
        workflow.ignored.setdefault("notifications (`hooks`)", hooks.place)


def _key(node: Node, name: str = "name") -> Key:
    return Key(node.text_at("namespace"), node.required(name).text(), node.text_at("version"))


def _parse_key(text: str) -> Key:
    """`namespace::name:version`, where only the name is needed."""
    namespace, _, rest = text.rpartition("::")
    name, _, version = rest.partition(":")
    return Key(namespace, name, version)


def _copy(node: Node, site: str) -> Copy:
    return Copy(node.text_at(site), _stated(node.required("pfn")))


def _stated(node: Node) -> Stated:
    return Stated(node.text(), node.place)
