from steadfit.cli import main

main()
