from hiway_py.cli.main import main

main(prog_name="hiway")
