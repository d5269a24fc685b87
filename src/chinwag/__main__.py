from chinwag.cli.main import main

main(prog_name="chinwag")
