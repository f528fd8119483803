"""Java 11 and later, run from source. The body is the inside of `main`."""

from collections.abc import Sequence

from hiway_provenance.values import Function, Plain, Port
from hiway_py.worker.bindings.base import IN_UTF8_LOCALE, Call
from hiway_py.worker.bindings.literals import LiteralBinding, escape_table
from hiway_py.worker.bindings.reply import END_IN_OCTAL

_LONGEST_INITIALIZER = 50  # A method has 64 KB of code, so a longer list is unpacked from a string.

_HELPER = rf"""
class _Hiway {{
  static String[] strings(int count, String all) {{
    String[] items = new String[count];
    for (int i = 0, end = 0; i < count; i++) {{
      int start = all.indexOf(':', end) + 1;
      end = start + Integer.parseInt(all.substring(end, start - 1));
      items[i] = all.substring(start, end);
    }}
    return items;
  }}
  static boolean[] booleans(String bits) {{
    boolean[] items = new boolean[bits.length()];
    for (int i = 0; i < items.length; i++) items[i] = bits.charAt(i) == '1';
    return items;
  }}
  final java.util.List<String> fields = new java.util.ArrayList<>();
  _Hiway put(Object value, boolean isBool, boolean isList) {{
    if (value == null) return add("");
    if (value.getClass().isArray() != isList) return add("?");
    int count = isList ? java.lang.reflect.Array.getLength(value) : 1;
    add("" + count);
    for (int i = 0; i < count; i++) {{
      Object item = isList ? java.lang.reflect.Array.get(value, i) : value;
      add(isBool && !(item instanceof Boolean) ? "?" : "" + item);
    }}
    return this;
  }}
  _Hiway add(String field) {{ fields.add(field); return this; }}
  void write(String path) throws IOException {{
    try (OutputStream reply = new BufferedOutputStream(new FileOutputStream(path))) {{
      for (String field : fields) {{
        boolean isText = field.codePoints().noneMatch(c -> c >= 0xd800 && c <= 0xdfff);
        reply.write(isText ? field.getBytes("UTF-8") : new byte[] {{-1}});
        reply.write("{END_IN_OCTAL}".getBytes("ISO-8859-1"));
      }}
    }}
  }}
}}
"""


class Java(LiteralBinding):
    script_name = "Task.java"
    reserved_pattern = """
        abstract assert boolean break byte case catch char class const continue default do double
        else enum extends false final finally float for goto if implements import instanceof int
        interface long native new null package private protected public return short static
        strictfp super switch synchronized this throw throws transient true try void volatile while
    """
    # Octal, since javac can misread a backslash that follows a Unicode escape.
    escapes = escape_table(lambda c: f"\\{ord(c):03o}" if ord(c) < 0x100 else c)
    longest_literal = 10_000  # A constant has 64 KB, and a character takes up to 6 bytes.
    concatenation_form = "{}.concat({})"
    list_form = "{{{}}}"

    def command(self, interpreter: Sequence[str], call: Call) -> list[str]:
        return [*IN_UTF8_LOCALE, *interpreter, call.script_path]

    def assignment(self, port: Port, value: Plain) -> str:
        if not isinstance(value, list) or len(value) <= _LONGEST_INITIALIZER:
            expression = self.literal(value)
        elif port.kind == "Bool":
            expression = f"_Hiway.booleans({self.quote(''.join('01'[bool(v)] for v in value))})"
        else:
            packed = "".join(f"{len(str(v).encode('utf-16-le')) // 2}:{v}" for v in value)
            expression = f"_Hiway.strings({len(value)}, {self.quote(packed)})"
        element = "boolean" if port.kind == "Bool" else "String"
        return f"final {element}{'[]' if port.is_list else ''} {port.name} = {expression};"

    def compose(self, function: Function, assignments: str, reply_path: str) -> str:
        # The body's declarations hide these fields; an output that it leaves out reads as null.
        names = ", ".join(port.name for port in function.outputs)
        outputs = "".join(f".put({port.name}, {self.shape(port)})" for port in function.outputs)
        return (
            f"import java.io.*;\npublic class _Task {{\nstatic Object {names};\n"
            f"public static void main(String[] _arguments) throws Exception {{\n"
            f"{assignments}{function.body}\n"
            f"new _Hiway(){outputs}.write({reply_path});\n}}\n}}\n{_HELPER}"
        )
