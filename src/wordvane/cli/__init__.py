"""The command line. No other package prints results or exits the process."""
