"""The workstation side: links, logs, hardware-in-the-loop tests and the command line."""
