from tfcaption.cli.main import main

raise SystemExit(main())
