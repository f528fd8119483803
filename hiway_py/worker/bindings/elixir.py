"""Elixir. The body is the top level of a script."""

from collections.abc import Sequence

from hiway_provenance.values import Function
from hiway_py.worker.bindings.base import Call
from hiway_py.worker.bindings.literals import LiteralBinding, as_code_point, escape_table
from hiway_py.worker.bindings.reply import END

# It comes before the body, out of reach of the body's aliases and imports.
_PRELUDE = f"""\
defmodule :_hiway do def reply(path, variables, outputs) do
  fields = Enum.flat_map(outputs, fn {{name, bool?, list?}} ->
    try do
      value = Keyword.fetch!(variables, name)
      items = if list?, do: Enum.to_list(value), else: [value]
      Enum.map([length(items) | if(bool?, do: Enum.map(items, &(!!&1)), else: items)], &to_string/1)
    rescue
      _ -> if Keyword.has_key?(variables, name), do: ["?"], else: [""]
    end
  end)
  File.write!(path, Enum.map(fields, &[&1, {list(END)}]))
end end
"""


class Elixir(LiteralBinding):
    script_name = "task.exs"
    name_pattern = "[a-z][A-Za-z0-9_]{0,254}"
    name_rule = "start with a small letter, and use only letters, digits and `_`"
    reserved_pattern = "after and catch do else end false fn in nil not or rescue true when"
    escapes = escape_table(as_code_point, '"\\#')

    def command(self, interpreter: Sequence[str], call: Call) -> list[str]:
        # `+fnu` makes file names UTF-8 in any locale.
        return [*interpreter, "--erl", "+fnu", call.script_path]

    def compose(self, function: Function, assignments: str, reply_path: str) -> str:
        outputs = ", ".join(f"{{:{port.name}, {self.shape(port)}}}" for port in function.outputs)
        return (
            f"{_PRELUDE}{assignments}{function.body}\n"
            f":_hiway.reply({reply_path}, Elixir.Kernel.binding(), [{outputs}])\n"
        )
