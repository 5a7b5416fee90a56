from vlnlab.cli.main import main

main()
