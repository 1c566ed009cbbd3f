from webhook.cli.main import main

main(prog_name="cvk-guard")
