"""A job as a call of a Bash function that takes its recorded time and writes its outputs."""

import posixpath
from collections.abc import Mapping, Sequence

from hiway_provenance.values import File, Function, Port, Value
from hiway_py.languages.dag.commands import OUTPUTS
from hiway_py.languages.dag.model import Job

MAX_TOTAL_BYTES = 128 * 2**20

_MAX_NAME_BYTES = 200
_PARAMETERS = (
    *(Port(name, "Str") for name in ("job", "seconds", "shrink")),
    Port("inputs", "File", is_list=True),
    *(Port(name, "Str", is_list=True) for name in ("missing", "outputs", "names", "sizes")),
)

_BODY = r"""set +u
shrink=${STAND_IN_SHRINK:-$shrink}
if [[ ! $shrink =~ ^[1-9][0-9]{0,17}$ ]]; then
  echo "STAND_IN_SHRINK must be a whole number from 1 up, not $shrink" >&2
  exit 2
fi
[[ $seconds == 0.000000 ]] || sleep "$seconds"
files=()
for i in "${!outputs[@]}"; do
  file=${names[i]}
  while [[ -e $file ]]; do file=${i}_$file; done
  heading="$job ${outputs[i]}"$'\n'
  rest=$((sizes[i] / shrink - ${#heading}))
  {
    printf %s "$heading"
    if ((rest > 65536)); then head -c "$rest" /dev/zero
    elif ((rest > 0)); then printf "%${rest}s" ''; fi
  } >"./$file"
  files+=("$file")
done
written=("${outputs[@]}")"""


def function(job_type: str) -> Function:
    return Function(job_type, "Bash", _BODY, _PARAMETERS, OUTPUTS)


def shrink_factor(jobs: Sequence[Job]) -> int:
    """A power of two, so that a small edit of the workflow seldom changes every task."""
    total = sum(size for job in jobs for size in job.outputs.values())
    return 1 << min((max(total - 1, 0) // MAX_TOTAL_BYTES).bit_length(), 59)


def arguments(
    job: Job, inputs: Mapping[str, File], time_scale: float, shrink: int
) -> dict[str, Value]:
    return {
        "job": job.id,
        "seconds": f"{(job.runtime_s or 0) * time_scale:f}",
        "shrink": str(shrink),
        "inputs": [*inputs.values()],
        "missing": [name for name in job.inputs if name not in inputs],
        "outputs": [*job.outputs],
        "names": [base_name(name) for name in job.outputs],
        "sizes": [str(size) for size in job.outputs.values()],
    }


def base_name(logical: str) -> str:
    """A recorded name may be any text, such as an absolute path or a URL."""
    name = posixpath.basename(posixpath.normpath(logical))
    name = name.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")
    return name if name.strip(".") else "file"
