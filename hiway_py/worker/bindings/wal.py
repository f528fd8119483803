"""The Waveform Analysis Language. It cannot write a file, but it can call Python, which can."""

from hiway_provenance.values import Function
from hiway_py.worker.bindings.literals import LiteralBinding, as_code_point, escape_table
from hiway_py.worker.bindings.python import Python


class Wal(LiteralBinding):
    script_name = "task.wal"
    name_pattern = "[A-Za-z][A-Za-z0-9_.-]*"
    name_rule = "use only letters, digits, `_`, `.` and `-`"
    # Its operators and the names of its standard library, none of which can be defined again.
    reserved_pattern = """
        ALL-INDICES ARGS CG CS VIRTUAL alias all-scopes always append array average band bor bxor
        cadr call car case cdr ceil cond count dec define defmacro defsig defun defunm dela do
        dowhile dump-trace eval eval-file exit falling false filter find first floor fn fold for
        gensym get geta groups groups-excluding if import in in-group in-groups in-scope inc
        inc-define last length let list load loaded-traces macroexpand map mapa max min mod module
        new-trace parse partition print printf quasiquote quote range repl require resolve-group
        resolve-scope rest reval reverse rising round sample-at second set set-index set-scope seta
        signal-width signed slice sort stable step step-until step-while sum symbol-add timeframe
        trace-index trim-trace true type unalias unless unload unquote unset-scope unstable until
        use when whenever while zip
    """
    escapes = escape_table(as_code_point)
    false_and_true = ("#f", "#t")
    list_form = "(list {})"
    list_separator = " "
    assignment_form = "(define {} {})"

    def compose(self, function: Function, assignments: str, reply_path: str) -> str:
        collected = "".join(
            f'(if (defined? \'{port.name}) (seta _hiway "{port.name}" {port.name}))\n'
            for port in function.outputs
        )
        # A string literal of Wal is one of Python.
        report = self.quote(Python().epilogue(function, reply_path))
        return (
            f"{assignments}{function.body}\n"
            f'(define _hiway (array ("__name__" "__main__")))\n{collected}'
            f"(import builtins)\n(call builtins.exec {report} _hiway)\n"
        )
