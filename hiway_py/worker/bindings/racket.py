"""Racket. The body is a `racket/base` module."""

from collections.abc import Sequence

from hiway_provenance.values import Function
from hiway_py.worker.bindings.base import IN_UTF8_LOCALE, Call
from hiway_py.worker.bindings.literals import LiteralBinding, as_code_point, escape_table
from hiway_py.worker.bindings.reply import END_IN_OCTAL

# A parameter may be called `list` or even `define`, so our code takes Racket's with a prefix.
_PRELUDE = """\
#lang racket/base
(require (only-in racket/string string-join) (prefix-in _ racket/base))
"""

_EPILOGUE = f"""
(_module _hiway racket/base
  (provide _hiway-reply)
  (define (fields variables name bool? list-of?)
    (let/ec return
      (define value (namespace-variable-value name #f (lambda () (return '(""))) variables))
      (define items (if list-of? value (list value)))
      (unless (list? items) (return '("?")))
      (cons (length items) (if bool? (map (lambda (item) (if item "true" "false")) items) items))))
  (define (_hiway-reply path here outputs)
    (define variables (variable-reference->namespace here))
    (with-output-to-file path
      (lambda ()
        (for* ([output outputs] [field (apply fields variables output)])
          (display field) (write-bytes #"{END_IN_OCTAL}"))))))
(_require (_quote _hiway))
"""


class Racket(LiteralBinding):
    script_name = "task.rkt"
    name_pattern = "[A-Za-z][A-Za-z0-9_.-]*"
    name_rule = "use only letters, digits, `_`, `.` and `-`"
    escapes = escape_table(as_code_point)
    false_and_true = ("#f", "#t")
    list_form = "(_quote ({}))"
    list_separator = " "
    assignment_form = "(_define {} {})"

    def command(self, interpreter: Sequence[str], call: Call) -> list[str]:
        return [*IN_UTF8_LOCALE, *interpreter, call.script_path]

    def compose(self, function: Function, assignments: str, reply_path: str) -> str:
        outputs = " ".join(f"({port.name} {self.shape(port)})" for port in function.outputs)
        return (
            f"{_PRELUDE}{assignments}{function.body}{_EPILOGUE}"
            f"(_hiway-reply {reply_path} (#%variable-reference) (_quote ({outputs})))\n"
        )
