from fuze_host.cli import main

main(prog_name="fuze-edge")
