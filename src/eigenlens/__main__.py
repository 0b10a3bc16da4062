"""``python -m eigenlens`` runs the command."""

from eigenlens.cli.main import run

raise SystemExit(run())
