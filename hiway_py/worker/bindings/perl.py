"""Perl 5.10 and later. Arguments are UTF-8 bytes, like everything else that Perl reads."""

from hiway_provenance.values import Function, Plain, Port
from hiway_py.worker.bindings.literals import LiteralBinding, as_octal_bytes, escape_table
from hiway_py.worker.bindings.reply import END_IN_OCTAL

# It comes before the body, out of reach of the body's pragmas and overrides.
_PRELUDE = rf"""sub _hiway_reply {{
  my ($path, @outputs) = @_;
  my @fields = map {{ "$_" }} map {{ (scalar @$_, @$_) }} @outputs;
  utf8::is_utf8($_) and utf8::encode($_) for @fields;
  local ($,, $\, $^W);
  open(my $reply, ">:raw", $path) or die "$path: $!";
  print $reply map {{ $_ . "{END_IN_OCTAL}" }} @fields and close $reply or die "$path: $!";
}}
"""


class Perl(LiteralBinding):
    script_name = "task.pl"
    escapes = escape_table(as_octal_bytes, '"\\$@')
    false_and_true = ("0", "1")
    list_form = "({})"

    def assignment(self, port: Port, value: Plain) -> str:
        return f"our {_variable(port)} = {self.literal(value)};"

    def compose(self, function: Function, assignments: str, reply_path: str) -> str:
        # `our` satisfies `use strict`, and in a block of its own `my` hides it without a warning.
        declared = ", ".join(map(_variable, function.outputs))
        outputs = ", ".join(map(_items, function.outputs))
        return (
            f"{_PRELUDE}{assignments}our ({declared});\nmy $_hiway_path = {reply_path};\n"
            f"{{\n{function.body}\n;main::_hiway_reply($_hiway_path, {outputs});\n}}\n"
        )


def _variable(port: Port) -> str:
    return ("@" if port.is_list else "$") + port.name


def _items(port: Port) -> str:
    if port.kind == "Bool":
        return f'[map {{ $_ ? "true" : "false" }} {_variable(port)}]'
    return f"[{_variable(port)}]"
