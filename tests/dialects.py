"""The statements that the binding tests need, in each foreign language."""

import sys
from typing import NamedTuple


class Dialect(NamedTuple):
    """How to say a few things in a language. In the statements, TO and FROM stand for names."""

    language: str
    interpreter: str
    copy: str
    comment: str
    leave: str
    read_line: str | None  # Sets TO to the first line of the file FROM.
    not_utf8: str | None  # Sets TO to a string that is not text.
    mischief: str  # Disturbs whatever a careless epilogue would rely on.
    copy_list: str | None = None
    separator: str = "\n"


def awk(interpreter):
    return Dialect(
        "Awk",
        interpreter,
        copy="BEGIN { TO = FROM }",
        copy_list="BEGIN { for (_k in FROM) TO[_k] = FROM[_k] }",
        comment="#",
        leave="END { exit 0 }",
        read_line="BEGIN { getline TO < FROM }",
        not_utf8=r'BEGIN { TO = "\351" }',
        mischief='BEGIN { ORS = OFS = RS = SUBSEP = "x"; CONVFMT = "%.2f"; printf "hello" }',
    )


DIALECTS = {
    "bash": Dialect(
        "Bash",
        "bash",
        copy="TO=$FROM",
        copy_list='TO=("${FROM[@]}")',
        comment="#",
        leave="exit 0",
        read_line='read -r TO < "$FROM"',
        not_utf8=r"TO=$'\351'",
        mischief="""printf '<MSG>hello'; cd /; IFS=a; set +u -fCx
            printf() { :; }; declare() { :; }; set() { :; }; exec >&- 2>&-; : \\""",
    ),
    "elixir": Dialect(
        "Elixir",
        "elixir",
        copy="TO = FROM",
        comment="#",
        leave="System.halt(0)",
        read_line="TO = String.trim(File.read!(FROM))",
        not_utf8="TO = <<233>>",
        mischief='IO.write("hello"); File.cd!("/"); alias List, as: File; alias List, as: Kernel',
    ),
    "erlang": Dialect(
        "Erlang",
        "escript",
        copy="TO = FROM",
        comment="%",
        leave="halt(0)",
        read_line='TO = string:trim(io:get_line(element(2, file:open(FROM, [read])), ""))',
        not_utf8="TO = <<233>>",
        mischief="""io:put_chars("% hello."), file:set_cwd("/"), {$%, $", '%'}. % the end.""",
        separator=",\n",
    ),
    "gawk": awk("gawk"),
    "gnuplot": Dialect(
        "Gnuplot",
        "gnuplot",
        copy="TO = FROM",
        copy_list="array TO[|FROM|]; do for [_k = 1:|FROM|] { TO[_k] = FROM[_k] }",
        comment="#",
        leave="exit",
        read_line='stats "./".FROM using (TO = strcol(1), 0) nooutput',
        not_utf8=r'TO = "\351"',
        mischief='set print "-"; print "hello"; cd "/"; set encoding iso_8859_1; reset',
    ),
    "java": Dialect(
        "Java",
        "java",
        copy="var TO = FROM;",
        comment="//",
        leave="System.exit(0);",
        read_line="String TO = new BufferedReader(new FileReader(FROM)).readLine();",
        not_utf8=r'String TO = "\ud800";',
        mischief='System.out.print("hello"); System.out.close(); int java, String; class File {}',
    ),
    "javascript": Dialect(
        "Javascript",
        "node",
        copy="const TO = FROM",
        comment="//",
        leave="process.exit(0)",
        read_line='let TO = require("fs").readFileSync(FROM, "utf8").trim()',
        not_utf8=r'var TO = "\ud800"',
        mischief='process.stdout.write("hello"); process.chdir("/"); let Buffer, String, require',
    ),
    "mawk": awk("mawk"),
    "octave": Dialect(
        "Octave",
        "octave",
        copy="TO = FROM;",
        comment="%",
        leave="exit(0)",
        read_line="TO = fgetl(fopen(FROM));",
        not_utf8="TO = char(233);",
        mischief="printf('hello'); cd /; fclose all; clear -x o*; fopen = exist = builtin = 1;",
    ),
    "perl": Dialect(
        "Perl",
        "perl",
        copy="my $TO = $FROM;",
        copy_list="my @TO = @FROM;",
        comment="#",
        leave="exit 0;",
        read_line='open(my $in, "<", $FROM) or die; chomp($TO = <$in>);',
        not_utf8=r'$TO = "\351";',
        mischief="""use strict; use warnings FATAL => "all"; use open ":utf8"; package Other;
            print "hello"; chdir "/"; $, = $\\ = $" = $; = "x"; close STDOUT""",
    ),
    "python": Dialect(
        "Python",
        sys.executable,
        copy="TO = FROM",
        comment="#",
        leave="raise SystemExit(0)",
        read_line="TO = open(FROM).read().strip()",
        not_utf8=r'TO = "\udce9"',
        mischief="import os, sys; os.chdir('/'); sys.stdout.close(); open = str = globals = None",
    ),
    "r": Dialect(
        "R",
        "Rscript --vanilla",
        copy="TO <- FROM",
        comment="#",
        leave="quit(status = 0)",
        read_line="TO <- readLines(FROM)",
        not_utf8=r'TO <- "\351"',
        mischief='cat("hello"); sink("log"); setwd("/"); c <- local <- writeBin <- function() 1',
    ),
    "racket": Dialect(
        "Racket",
        "racket",
        copy="(_define TO FROM)",
        comment=";",
        leave="(exit 0)",
        read_line="(define TO (call-with-input-file FROM read-line))",
        not_utf8=r'(define TO #"\351")',
        mischief="""(current-directory "/") (close-output-port (current-output-port))
            (define (display) 1) (define quote 1)""",
    ),
    "wal": Dialect(
        "Wal",
        "wal",
        copy="(define TO FROM)",
        comment=";",
        leave="(exit 0)",
        read_line=None,
        not_utf8=r'(define TO "\ud800")',
        mischief='(printf "hello") (import os) (call os.chdir "/")',
    ),
}
