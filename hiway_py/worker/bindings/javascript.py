"""Javascript on Node.js 12 and later, as a CommonJS module."""

from hiway_provenance.values import Function
from hiway_py.worker.bindings.literals import LiteralBinding, as_code_point, escape_table
from hiway_py.worker.bindings.reply import END

_PRELUDE = 'require = require("module").createRequire(process.cwd() + "/");\n'

# Buffer.from would hide half a surrogate pair, so such a field becomes a byte that is not UTF-8.
_EPILOGUE = rf"""
function _hiway_reply(path, ...outputs) {{
  const fields = outputs.flatMap(([value, isBool, isList]) => {{
    if (value === undefined) return [""];
    const items = isList ? value : [value];
    if (!Array.isArray(items)) return ["?"];
    if (isBool && items.some(item => typeof item !== "boolean")) return ["?"];
    return [items.length, ...items].map(String);
  }});
  const end = Buffer.from("{END.hex()}", "hex");
  const bytes = fields.flatMap(f => [Buffer.from(/\p{{Cs}}/u.test(f) ? [255] : f), end]);
  require("fs").writeFileSync(path, Buffer.concat(bytes));
}}
"""


class Javascript(LiteralBinding):
    script_name = "task.cjs"
    reserved_pattern = """
        break case catch class const continue debugger default delete do else enum export extends
        false finally for function if import in instanceof let new null return super switch this
        throw true try typeof var void while with
    """
    escapes = escape_table(as_code_point)
    assignment_form = "var {} = {};"

    def compose(self, function: Function, assignments: str, reply_path: str) -> str:
        # The outer function hides any global that has an output's name; the body may hide that.
        names = ", ".join(port.name for port in function.outputs)
        outputs = "".join(f", [{port.name}, {self.shape(port)}]" for port in function.outputs)
        return (
            f"{_PRELUDE}(({names}) => () => {{\n{assignments}{function.body}\n"
            f";_hiway_reply({reply_path}{outputs});\n}})()();\n{_EPILOGUE}"
        )
