from surefoot._cli import main

main()
