from josh_units.cli.main import main

main()
