from lsm_seg.cli.main import main

main(prog_name="lsm-seg")
