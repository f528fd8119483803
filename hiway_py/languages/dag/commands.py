"""A job as a call of a Bash function that runs its command. All that the user wrote is data."""

import posixpath
from collections.abc import Mapping

from hiway_provenance.values import File, Function, Port, Value
from hiway_py.languages.dag.model import Job

# Every job, real or not, gives the files that it wrote and their logical names.
OUTPUTS = (Port("files", "File", is_list=True), Port("written", "Str", is_list=True))

_PARAMETERS = (
    Port("job", "Str"),
    Port("command", "Str", is_list=True),
    *(Port(name, "Str") for name in ("stdin", "stdout", "stderr")),
    Port("environment", "Str", is_list=True),
    Port("inputs", "File", is_list=True),
    *(
        Port(name, "Str", is_list=True)
        for name in ("names", "copies", "folders", "programs", "changed", "outputs", "optional")
    ),
)

_BODY = r"""set +u
work=.
for i in "${!inputs[@]}"; do
  [[ ${inputs[i]} == "${names[i]}" || ! -e ${names[i]%%/*} ]] || work=job.$$
done
for name in "${folders[@]}" "${outputs[@]}" "${optional[@]}"; do
  [[ ! -e ${name%%/*} ]] || work=job.$$
done
[[ $work == . && ${#folders[@]} == 0 ]] || mkdir -p "$work" "${folders[@]/#/$work/}"
for i in "${!inputs[@]}"; do
  [[ ./${inputs[i]} == "$work/${names[i]}" ]] || mv "./${inputs[i]}" "$work/${names[i]}"
done
cd "./$work"
for ((i = 0; i < ${#copies[@]}; i += 2)); do cp -R "./${copies[i]}" "./${copies[i + 1]}"; done
own() { cp "./$2" "./own.$$"; chmod "$1" "./own.$$"; mv -f "./own.$$" "./$2"; }
for name in "${programs[@]}"; do [[ -x $name ]] || own u+x "$name"; done
for name in "${changed[@]}"; do [[ ! -f $name ]] || own u+w "$name"; done
(
  [[ -z $stdin ]] || exec <"./$stdin"
  [[ -z $stdout ]] || exec >"./$stdout"
  [[ -z $stderr ]] || if [[ $stderr -ef $stdout ]]; then exec 2>&1; else exec 2>"./$stderr"; fi
  set -- "${command[@]}"
  for _pair in "${environment[@]}"; do unset -v "${_pair%%=*}"; export "$_pair"; done
  exec -- "$@"
) || {
  status=$?
  [[ ! -s $stderr ]] || tail -n 30 "./$stderr" >&2
  exit "$status"
}
written=("${outputs[@]}")
for name in "${optional[@]}"; do [[ ! -e $name ]] || written+=("$name"); done
files=("${written[@]}")
[[ $work == . ]] || files=("${written[@]/#/$work/}")"""


def function(job_type: str) -> Function:
    return Function(job_type, "Bash", _BODY, _PARAMETERS, OUTPUTS)


def arguments(job: Job, inputs: Mapping[str, File]) -> dict[str, Value]:
    """`inputs` has the files that exist, by logical name.

    The worker stages each file once, under a name of its own choice. The body renames them where
    they lie, or into a subfolder if one is in the way of another.
    """
    command, optional = job.command, set(job.optional)
    first_names: dict[tuple[str, ...], str] = {}
    copies = []
    for name, file in inputs.items():
        if (first := first_names.setdefault(file.identity, name)) != name:
            copies += [first, name]
    folders = {posixpath.dirname(posixpath.normpath(name)) for name in (*inputs, *job.outputs)}
    own_program = command.program.removeprefix("./")
    return {
        "job": job.id,
        "command": [command.program, *command.arguments],
        "stdin": command.stdin,
        "stdout": command.stdout,
        "stderr": command.stderr,
        "environment": [f"{name}={value}" for name, value in command.environment.items()],
        "inputs": [inputs[name] for name in first_names.values()],
        "names": [posixpath.normpath(name) for name in first_names.values()],
        "copies": [*copies],
        "folders": [*sorted(folders - {""})],
        "programs": [name for name in inputs if name in command.staged or name == own_program],
        "changed": [name for name in inputs if name in job.outputs],
        "outputs": [name for name in job.outputs if name not in optional],
        "optional": [name for name in job.outputs if name in optional],
    }
