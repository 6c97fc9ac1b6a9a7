from deltarig.cli.main import main

main()
