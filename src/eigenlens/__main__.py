"""``python -m eigenlens`` runs the command."""

from eigenlens.cli.main import main

raise SystemExit(main())
