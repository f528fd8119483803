"""The `hadoop`, `hdfs` and `yarn` commands, which Maven's artifacts do not include."""

import shlex

from hiway_py.backends.yarn.embedded.layout import Layout
from hiway_py.backends.yarn.embedded.plan import Plan
from hiway_py.backends.yarn.jvm import QUIET_FLAGS

_QUICK_JVM = [
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
]

_COMMON = {"classpath": "util.Classpath", "version": "util.VersionInfo"}

# Each subcommand's class under org.apache.hadoop, and its first arguments.
_SUBCOMMANDS = {
    "hadoop": {**_COMMON, "fs": "fs.FsShell", "jar": "util.RunJar"},
    "hdfs": {
        **_COMMON,
        "dfs": "fs.FsShell",
        "dfsadmin": "hdfs.tools.DFSAdmin",
        "fsck": "hdfs.tools.DFSck",
        "getconf": "hdfs.tools.GetConf",
        "haadmin": "hdfs.tools.DFSHAAdmin",
    },
    "yarn": {
        **_COMMON,
        "app": "yarn.client.cli.ApplicationCLI application",
        "application": "yarn.client.cli.ApplicationCLI application",
        "applicationattempt": "yarn.client.cli.ApplicationCLI applicationattempt",
        "container": "yarn.client.cli.ApplicationCLI container",
        "jar": "util.RunJar",
        "logs": "yarn.client.cli.LogsCLI",
        "node": "yarn.client.cli.NodeCLI",
        "queue": "yarn.client.cli.QueueCLI",
        "rmadmin": "yarn.client.cli.RMAdminCLI",
    },
}

# The layout's paths need no quoting: `Layout.check_path` admits only plain characters.
_SCRIPT = """\
#!/bin/sh
set -f
classpath="${{HADOOP_CONF_DIR:-{layout.configuration}}}:{layout.jars}/*"
classpath="$classpath${{HADOOP_CLASSPATH:+:$HADOOP_CLASSPATH}}"
if [ "$*" = classpath ]; then
  printf '%s\\n' "$classpath"
  exit
fi
case "$1" in
{cases}
  *) echo 'usage: {command} {subcommands} [ARGUMENT...]' >&2; exit 1 ;;
esac
shift
exec {java} $HADOOP_OPTS $HADOOP_CLIENT_OPTS -cp "$classpath" org.apache.hadoop.$main "$@"
"""


def jvm_command(plan: Plan) -> list[str]:
    environment = plan.client_environment
    options = environment["HADOOP_OPTS"].split()
    return [f"{environment['JAVA_HOME']}/bin/java", *QUIET_FLAGS, *_QUICK_JVM, *options]


def write_commands(layout: Layout, plan: Plan) -> None:
    for command, subcommands in _SUBCOMMANDS.items():
        script = layout.commands / command
        script.write_text(
            _SCRIPT.format(
                layout=layout,
                command=command,
                subcommands="|".join(sorted(subcommands)),
                cases="\n".join(
                    f"  {name}) main='{main}' ;;" for name, main in subcommands.items()
                ),
                java=shlex.join(jvm_command(plan)),
            )
        )
        script.chmod(0o755)
