from wordvane.cli.main import run_cli

run_cli()
