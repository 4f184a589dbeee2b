from dwh_assets.cli import main

main()
