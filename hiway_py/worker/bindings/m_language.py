"""What Matlab and Octave have in common."""

from typing import ClassVar

from hiway_provenance.values import Function
from hiway_py.worker.bindings.literals import LiteralBinding
from hiway_py.worker.bindings.reply import END

# In a function of its own no variable of the body hides a builtin; the handle does the same for
# `exist`. A name must start with a letter here, so ours are reserved instead.
_REPORTER = f"""\
function hiway_reply__(path, outputs)
  assignin('base', 'hiway_exist__', @exist);
  fields = cell(1, 0);
  for output = outputs
    fields = [fields, hiway_fields__(output{{1}}{{:}})];
  end
  reply = fopen(path, 'w');
  for field = fields
    fwrite(reply, {{to_bytes}});
    fwrite(reply, {list(END)});
  end
  fclose(reply);
end
function fields = hiway_fields__(name, is_bool, is_list)
  fields = {{''}};
  if ~evalin('base', ['hiway_exist__(''', name, ''', ''var'')']), return; end
  fields = {{'?'}};
  items = evalin('base', name);
  if ~is_list, items = {{items}}; end
  if ~iscell(items), return; end
  items = reshape(items, 1, numel(items));
  if is_bool
    if ~all(cellfun(@(v) islogical(v) && isscalar(v), items)), return; end
    words = {{'false', 'true'}};
    items = words(1 + [items{{:}}]);
  end
  if ~all(cellfun(@(v) ischar(v) && (isrow(v) || isempty(v)), items)), return; end
  fields = [{{sprintf('%d', numel(items))}}, items];
end
"""


class MLanguage(LiteralBinding):
    script_name = "hiway_task__.m"
    reserved_pattern = r"""
        break case catch classdef continue else elseif end false for function global hiway_\w+__ if
        otherwise parfor persistent return spmd switch true try while
    """
    list_form = "{{{}}}"
    assignment_form = "{} = {};"
    field_as_bytes: ClassVar[str]
    defines_functions_last: ClassVar[bool]

    def compose(self, function: Function, assignments: str, reply_path: str) -> str:
        outputs = ", ".join(f"{{'{port.name}', {self.shape(port)}}}" for port in function.outputs)
        report = f"hiway_reply__({reply_path}, {{{outputs}}});\n"
        reporter = _REPORTER.replace("{to_bytes}", self.field_as_bytes)
        epilogue = report + reporter if self.defines_functions_last else reporter + report
        # A file that starts with a function is no script.
        return f"1;\n{assignments}{function.body}\n\n{epilogue}"
