"""The file in which a script reports its outputs, the same for every language.

A reply is a run of fields, each followed by `END`. Every output, in the declared order, has a
header and then its items. The header is the number of items, nothing for an output that is unset,
or `?` for one of the wrong type. An item is UTF-8 text; for a Bool, `true` or `false`.
"""

from collections.abc import Iterable

from hiway_provenance.values import Plain, Port
from hiway_py.errors import TaskError

# No UTF-8 text holds the middle bytes, so scripts need not escape or measure what they write.
# The line breaks are for Gnuplot, which ends whatever it prints with one.
END = b"\n\xff\xc0\n"
END_IN_OCTAL = r"\n\377\300\n"

_TRUTH = {b"true": True, b"false": False}


def read_reply(
    ports: Iterable[Port], reply: bytes, *, only_true_counts: bool = False
) -> dict[str, Plain]:
    """With `only_true_counts`, a single Bool that is not `true` is false, whatever it is."""
    fields = reply.split(END)
    fields.pop()  # Not followed by END: nothing, or a field that was cut short.
    outputs: dict[str, Plain] = {}
    start = 0
    for port in ports:
        items = _items(port, fields, start)
        start += 1 + len(items)
        if port.is_list:
            outputs[port.name] = [_decode(port, item) for item in items]
        elif not items:
            raise _unset(port)
        elif only_true_counts and port.kind == "Bool":
            outputs[port.name] = items[0] == b"true"
        else:
            outputs[port.name] = _decode(port, items[0])
    if start != len(fields):
        raise TaskError("the script reported more than its outputs")
    return outputs


def _items(port: Port, fields: list[bytes], start: int) -> list[bytes]:
    if start < len(fields):
        header = fields[start]
        if not header:
            raise _unset(port)
        if not header.isdigit():
            raise _mistyped(port)
        stop = start + 1 + int(header)
        if stop <= len(fields):
            return fields[start + 1 : stop]
    raise TaskError(f"the script stopped before it had reported output `{port.name}`")


def _decode(port: Port, item: bytes) -> str | bool:
    if port.kind == "Bool":
        if item not in _TRUTH:
            raise _mistyped(port)
        return _TRUTH[item]
    try:
        return item.decode()
    except UnicodeDecodeError:
        raise TaskError(
            f"output `{port.name}` is not valid UTF-8", hint="return binary data in a File"
        ) from None


def _unset(port: Port) -> TaskError:
    return TaskError(
        f"output `{port.name}` is not set", hint="the body must leave it in a variable of that name"
    )


def _mistyped(port: Port) -> TaskError:
    declared = f"[{port.kind}]" if port.is_list else port.kind
    return TaskError(f"output `{port.name}` is declared as {declared}, but holds something else")
