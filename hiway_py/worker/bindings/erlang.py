"""Erlang, run by escript. The body is the expressions of `main`."""

import re

from hiway_provenance.values import Function
from hiway_py.worker.bindings.literals import LiteralBinding, escape_table
from hiway_py.worker.bindings.reply import END

# `+fnu` makes file names UTF-8 in any locale. Compiling a large argument could take minutes.
_PRELUDE = """\
#!/usr/bin/env escript
%%! +fnu
-mode(interpret).
-compile([nowarn_unused_vars, nowarn_export_vars]).
main(_) ->
"""

_REPORTER = f"""
'_hiway_reply'(Path, Outputs) ->
  Fields = [Field || Output <- Outputs, Field <- '_hiway_fields'(Output)],
  ok = file:write_file(Path, [[Field, {list(END)}] || Field <- Fields]).
'_hiway_fields'(unset) -> [""];
'_hiway_fields'({{Value, IsBool, false}}) -> '_hiway_fields'({{[Value], IsBool, true}});
'_hiway_fields'({{Items, IsBool, true}}) ->
  try [integer_to_list(length(Items)) | ['_hiway_item'(Item, IsBool) || Item <- Items]]
  catch error:_ -> ["?"] end.
'_hiway_item'(Item, true) when is_boolean(Item) -> atom_to_list(Item);
'_hiway_item'(Item, false) ->
  case unicode:characters_to_binary(Item) of Text when is_binary(Text) -> Text; _ -> [255] end.
"""

_NOT_IN_LITERALS = {code: f'" ++ [{code}] ++ "' for code in (0xFFFE, 0xFFFF)}

_COMMENT_OR_TOKEN = re.compile(
    r"""(?P<comment>%.*) | \$\\?(?s:.) | (?P<quote>["']) (?s:\\.|.)*? (?P=quote) | \w+ | \S""",
    re.VERBOSE,
)


class Erlang(LiteralBinding):
    script_name = "task.escript"
    name_pattern = "[A-Z][A-Za-z0-9_]{0,254}"
    name_rule = "start with a capital letter, and use only letters, digits and `_`"
    escapes = escape_table(lambda character: f"\\x{{{ord(character):x}}}") | _NOT_IN_LITERALS
    assignment_form = "{} = {},"

    def compose(self, function: Function, assignments: str, reply_path: str) -> str:
        body = function.body
        tokens = [token for token in _COMMENT_OR_TOKEN.finditer(body) if not token["comment"]]
        if tokens:
            body = _ending_in_a_comma(body, tokens[-1])
        # To mention a variable that the body does not would be a compile error.
        words = {token[0] for token in tokens}
        outputs = ", ".join(
            f"{{{port.name}, {self.shape(port)}}}" if port.name in words else "unset"
            for port in function.outputs
        )
        return (
            f"{_PRELUDE}{assignments}{body}\n"
            f"'_hiway_reply'({reply_path}, [{outputs}]).\n{_REPORTER}"
        )


def _ending_in_a_comma(body: str, last: re.Match[str]) -> str:
    cut = last.start() if last[0] in (".", ",") else last.end()
    return f"{body[:cut]},{body[last.end() :]}"
