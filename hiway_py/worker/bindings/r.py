"""R. The body runs in the global environment."""

from collections.abc import Sequence

from hiway_provenance.values import Function
from hiway_py.worker.bindings.base import Call
from hiway_py.worker.bindings.literals import LiteralBinding, as_octal_bytes, escape_table
from hiway_py.worker.bindings.reply import END

# Rscript would read the file as a console: it would parse a long line in quadratic time, and
# `stdin()` would be the rest of the script. Even after `-e` it has an empty line left in it.
_START = (
    'if (!l10n_info()$"UTF-8") invisible(Sys.setlocale("LC_CTYPE", "C.UTF-8"));'
    "invisible(readLines(stdin())); source(commandArgs(TRUE), print.eval = TRUE)"
)

# It runs in an environment that sees only `base`, whatever the body has defined.
_REPORTER = f"""
  text <- function(item) {{
    if (is.character(item) && length(item) == 1 && Encoding(item) != "latin1")
      return(charToRaw(item))
    buffer <- rawConnection(raw(), "w"); on.exit(close(buffer))
    cat(item, file = buffer); rawConnectionValue(buffer)
  }}
  fields <- function(name, is_bool, is_list) tryCatch({{
    if (!exists(name, globalenv(), inherits = FALSE)) return(list(raw()))
    items <- if (is_list) as.list(globalenv()[[name]]) else list(globalenv()[[name]])
    if (is_bool) items <- lapply(items, function(item) if (item) "true" else "false")
    lapply(c(list(sprintf("%d", length(items))), items), text)
  }}, error = function(error) list(text("?")))
  reply <- function(path, ...) {{
    bytes <- lapply(c(...), function(field) c(field, as.raw(c{tuple(END)})))
    writeBin(unlist(bytes, use.names = FALSE), path)
  }}
"""


class R(LiteralBinding):
    script_name = "task.R"
    name_pattern = "[A-Za-z][A-Za-z0-9_.]*"
    name_rule = "use only letters, digits, `_` and `.`"
    reserved_pattern = """
        FALSE Inf NA NA_(character|complex|integer|real)_ NULL NaN TRUE
        break else for function if in next repeat while
    """
    holds_nul = False
    escapes = escape_table(as_octal_bytes)
    false_and_true = ("FALSE", "TRUE")
    list_form = "c({})"
    assignment_form = "{} <- {}"

    def command(self, interpreter: Sequence[str], call: Call) -> list[str]:
        return [*interpreter, "-e", _START, call.script_path]

    def compose(self, function: Function, assignments: str, reply_path: str) -> str:
        outputs = "".join(f', fields("{p.name}", {self.shape(p)})' for p in function.outputs)
        return (
            f"{assignments}{function.body}\n"
            f"base::local(envir = base::new.env(parent = base::baseenv()), {{{_REPORTER}"
            f"  reply({reply_path}{outputs})\n}})\n"
        )
