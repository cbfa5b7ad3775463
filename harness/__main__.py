from memtoll.harness.cli import main

main(prog_name="memtoll")
